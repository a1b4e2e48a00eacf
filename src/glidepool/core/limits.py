"""Concurrency limits: pool-wide counters, such as licences, that running jobs hold."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping

from glidepool.model.reasons import LimitReached
from glidepool.model.state import Request

_ROUNDING = 1e-9


class Limits:
    def __init__(self, limits: Mapping[str, float]) -> None:
        self._used: defaultdict[str, float] = defaultdict(float)
        self.configure(limits)

    def configure(self, limits: Mapping[str, float]) -> None:
        self._limits = {name.lower(): limit for name, limit in limits.items()}

    def limit(self, name: str) -> float | None:
        """`db.main` falls back on `db`, and any name on `default`."""
        names = (name, name.partition(".")[0], "default")
        return next((self._limits[n] for n in names if n in self._limits), None)

    def obstacle(self, request: Request) -> LimitReached | None:
        for name, weight in request.limits:
            limit, used = self.limit(name), self._used[name]
            if limit is not None and used + weight > limit + _ROUNDING:
                return LimitReached(name, limit, round(used, 6), weight)
        return None

    def room(self, request: Request, promised: Mapping[str, float]) -> float:
        """How many more such jobs could run, beside those that run and what is promised."""
        return min(
            (
                max(limit - self._used[name] - promised.get(name, 0) + _ROUNDING, 0) // weight
                for name, weight in request.limits
                if weight and (limit := self.limit(name)) is not None
            ),
            default=math.inf,
        )

    def take(self, request: Request, sign: int = 1) -> None:
        for name, weight in request.limits:
            self._used[name] += sign * weight
