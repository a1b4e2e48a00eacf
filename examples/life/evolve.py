#!/usr/bin/env python3
"""Run a pattern of Conway's Game of Life until it settles, and write a report.

Usage: evolve.py PATTERN REPORT. In a pattern, O is a live cell and ! starts a comment line.
"""

import sys
from collections import Counter

MAX_GENERATIONS = 10_000
LONGEST_PERIOD = 15
STEADY_GENERATIONS = 100
AROUND = [(dx, dy) for dx in (-1, 0, 1) for dy in (-1, 0, 1) if dx or dy]


def read_pattern(path):
    with open(path) as file:
        rows = [line for line in file if not line.startswith("!")]
    return {(x, y) for y, row in enumerate(rows) for x, mark in enumerate(row) if mark == "O"}


def step(cells):
    neighbours = Counter((x + dx, y + dy) for x, y in cells for dx, dy in AROUND)
    return {cell for cell, n in neighbours.items() if n == 3 or (n == 2 and cell in cells)}


def evolve(cells):
    """The population of each generation, up to the first from which it only repeats."""
    sizes = [len(cells)]
    repeats = dict.fromkeys(range(1, LONGEST_PERIOD + 1), 0)
    for generation in range(1, MAX_GENERATIONS):
        cells = step(cells)
        sizes.append(len(cells))
        for period in repeats:
            same = generation >= period and sizes[-1] == sizes[-1 - period]
            repeats[period] = repeats[period] + 1 if same else 0
            if repeats[period] == STEADY_GENERATIONS:
                return sizes[: generation - STEADY_GENERATIONS - period + 2]
    sys.exit(f"The population was still changing after {MAX_GENERATIONS} generations.")


def main(pattern, report):
    sizes = evolve(read_pattern(pattern))
    last, peak = len(sizes) - 1, max(sizes)
    with open(report, "w") as file:
        print(f"{pattern}: settles at generation {last} with {sizes[-1]} cells", file=file)
        print("\ngeneration  cells", file=file)
        for generation in sorted({round(last * row / 15) for row in range(16)}):
            bar = "#" * round(50 * sizes[generation] / max(peak, 1))
            print(f"{generation:10}  {sizes[generation]:5}  {bar}".rstrip(), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
