"""Simulated time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from itertools import count

EPOCH = 1_800_000_000.0

Process = Iterator[float]
"""Yields each number of seconds for which it waits."""


class Clock:
    def __init__(self) -> None:
        self.now = EPOCH
        self._events: list[tuple[float, int, Callable[..., object], tuple[object, ...]]] = []
        self._serial = count()

    @property
    def elapsed(self) -> float:
        return self.now - EPOCH

    def after(self, seconds: float, action: Callable[..., object], *arguments: object) -> None:
        heappush(self._events, (self.now + max(seconds, 0), next(self._serial), action, arguments))

    def run(self, process: Process) -> None:
        if (seconds := next(process, None)) is not None:
            self.after(seconds, self.run, process)

    def step(self) -> None:
        self.now, _, action, arguments = heappop(self._events)
        action(*arguments)


class Alarm:
    """Rings once, at the earliest moment that it has been set for."""

    def __init__(self, clock: Clock, action: Callable[[], None]) -> None:
        self._clock, self._action = clock, action
        self._moment = float("inf")

    def set(self, moment: float) -> None:
        if moment < self._moment:
            self._moment = moment
            self._clock.after(moment - self._clock.now, self._ring, moment)

    def _ring(self, moment: float) -> None:
        if moment == self._moment:
            self._moment = float("inf")
            self._action()
