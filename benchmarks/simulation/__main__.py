"""Run the same sites and jobs under Glidepool's factory and under glideinWMS's rule.

The target is at most half the wasted core-time, with no longer a makespan. The wait that follows a
failed validation under glideinWMS is not counted in judging it. See docs/simulation.md.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from statistics import mean, median
from typing import NamedTuple

from simulation import glideinwms, ours
from simulation.scenario import HOUR, draw
from simulation.world import WASTES, Outcome


class Comparison(NamedTuple):
    seed: int
    ours: Outcome
    theirs: Outcome

    def ratios(self) -> dict[str, float]:
        """Ours over theirs."""
        return {name: of(self.ours) / of(self.theirs) for name, (of, _) in _MEASURES.items()}


def _waste(outcome: Outcome) -> float:
    return sum(outcome.waste.values())


_MEASURES: dict[str, tuple[Callable[[Outcome], float], float | None]] = {
    "waste": (_waste, 0.5),
    "waste_with_wait": (lambda outcome: _waste(outcome) + outcome.failure_wait, 0.5),
    "makespan": (lambda outcome: outcome.makespan, 1.0),
    "mean_turnaround": (lambda outcome: outcome.mean_turnaround, None),
}
"""Each with the ratio that it should not exceed."""


def main() -> None:
    parser = argparse.ArgumentParser(prog="benchmarks/simulate", description=__doc__)
    parser.add_argument("--seeds", type=seeds, default="1-5", metavar="A-B", help="default: 1-5")
    parser.add_argument("--json", action="store_true", help="print every figure of every seed")
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(_compare, options.seeds))
    if options.json:
        rows = [
            {"seed": r.seed, "ours": r.ours._asdict(), "theirs": r.theirs._asdict(), **r.ratios()}
            for r in results
        ]
        print(json.dumps(rows, indent=2))
    else:
        print(_by_seed(results), _summary(results), _where(results), sep="\n\n")


def seeds(text: str) -> range:
    first, _, last = text.partition("-")
    if not (chosen := range(int(first), int(last or first) + 1)):
        raise ValueError(text)
    return chosen


def _compare(seed: int) -> Comparison:
    scenario = draw(seed)
    return Comparison(seed, ours.simulate(scenario), glideinwms.simulate(scenario))


def _by_seed(results: list[Comparison]) -> str:
    lines = ["Ours / theirs; waste in core-hours, times in hours"]
    lines.append("seed" + "".join(f"{name:>23}" for name in _MEASURES))
    for result in results:
        pairs = ((of(result.ours) / HOUR, of(result.theirs) / HOUR) for of, _ in _MEASURES.values())
        cells = (f"{a:.1f} / {b:.1f} = {a / b:.2f}" for a, b in pairs)
        lines.append(f"{result.seed:4}" + "".join(f"{cell:>23}" for cell in cells))
    return "\n".join(lines)


def _summary(results: list[Comparison]) -> str:
    lines = []
    for name, (_, target) in _MEASURES.items():
        ratios = [result.ratios()[name] for result in results]
        line = f"{name:16} median {median(ratios):.2f}, {min(ratios):.2f} to {max(ratios):.2f}"
        if target:
            line += f", at most {target:g} on {sum(r <= target for r in ratios)} of {len(ratios)}"
        lines.append(line)
    both = sum(r["waste"] <= 0.5 and r["makespan"] <= 1 for r in map(Comparison.ratios, results))
    return "\n".join([*lines, f"Both halves of the target hold on {both} of {len(results)}"])


def _where(results: list[Comparison]) -> str:
    def row(label: str, of: Callable[[Outcome], float]) -> str:
        means = mean(of(r.ours) for r in results), mean(of(r.theirs) for r in results)
        return f"{label:34}" + "".join(f"{seconds / HOUR:8.0f}" for seconds in means)

    lines = [f"{'Mean core-hours':34}{'ours':>8}{'theirs':>8}"]
    lines.append(row("Jobs that finished", lambda outcome: outcome.useful))
    lines += [row(label, lambda o, kind=kind: o.waste[kind]) for kind, label in WASTES.items()]
    lines.append(row("Waiting after failed validation", lambda outcome: outcome.failure_wait))
    return "\n".join(lines)


if __name__ == "__main__":
    main()
