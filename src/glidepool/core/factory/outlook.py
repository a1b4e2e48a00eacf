"""When each user's work will end, and which of their waiting jobs decide that.

Jobs that will be done before then can afford to wait. They also leave to those that will not the
sites which those cannot do without, and to wider jobs the slots which those could fill.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from glidepool.core.factory.backlog import Group
from glidepool.core.factory.runtimes import (
    LONG_GUESS,
    SHORT_GUESS,
    last_ends,
    runtime_of,
    slowest_of,
)
from glidepool.core.factory.yard import QUICK, Yard
from glidepool.core.matching.precedence import Favourite, Precedence, may_give_way
from glidepool.core.matching.waiting import Batch

_LAST_OF_MANY = 2.6
"""The last of n clusters is taken to end after this many times ln(n) runtimes of the longest."""
_LEAST_SPAN, _LEAST_WAIT = 600.0, 30.0
"""Nothing makes way for jobs that will soon be done, or that may yet start unaided."""
_ELSEWHERE_WITHIN = 0.5
"""A site is given up only if another starts pilots within this part of the other jobs' span."""


class _Line(NamedTuple):
    """A group's waiting jobs, if they had their sites to themselves."""

    first: Batch
    sites: frozenset[str]
    runtime: float
    rounds: float
    """How many runtimes pass before the last of them starts."""

    @property
    def span(self) -> float:
        """How long they may well take."""
        return (self.rounds + 1) * self.runtime


class Outlook:
    """For one plan. Times count from now."""

    def __init__(self, yards: Mapping[str, Yard], groups: Sequence[Group], now: float) -> None:
        """A group may come in several parts."""
        self._yards, self._now = yards, now
        self._running = last_ends([p for yard in yards.values() for p in yard.joined], now)
        self._slack: dict[Batch, float] = {}
        self._ceded: dict[Batch, dict[str, Favourite]] = {}
        self.precedence: Precedence = {}
        whole, jobs = {group.first: group for group in groups}, Counter[Batch]()
        for group in groups:
            jobs[group.first] += group.jobs
        by_user = defaultdict[str, list[_Line]](list)
        for first, group in whole.items():
            if line := self._line(group, jobs[first]):
                by_user[first.cluster.owner].append(line)
        for user, lines in by_user.items():
            lines.sort(key=lambda line: -line.span)
            end = max(self._running[user], self._end_of(lines))
            for place, line in enumerate(lines):
                self._slack[line.first] = self._slack_of(line, end)
                self._ceded[line.first] = self._sites_to_cede(line, lines[:place])
            widest = self._widest_by_site(lines)
            for line in lines:
                if favourites := self._wider_than(line, widest) | self._ceded[line.first]:
                    self.precedence |= dict.fromkeys(whole[line.first].clusters, favourites)

    def is_running(self, user: str) -> bool:
        return bool(self._running[user])

    def slack_of(self, group: Group) -> float:
        """How long it can wait, and still end before its user's other jobs do."""
        return self._slack.get(group.first, 0.0)

    def ceded_by(self, group: Group) -> Collection[str]:
        """The sites that it leaves to other jobs."""
        return self._ceded.get(group.first, ())

    def _line(self, group: Group, jobs: int) -> _Line | None:
        first, cluster, abreast = group.first, group.first.cluster, 0
        sure = [fit for fit in group.fits if fit.offer.sure]
        if not sure or cluster.is_gang:
            return None
        for fit in sure:
            if (yard := self._yards[fit.site]).trusted:
                coming = yard.spare_pilots if yard.wait <= QUICK else 0
                abreast += fit.per_pilot * (len(yard.joined) + coming)
        sites = frozenset(fit.site for fit in sure)
        runtime = runtime_of(cluster, first.request, self._now)
        return _Line(first, sites, runtime, jobs / abreast if abreast else 0.0)

    def _end_of(self, lines: list[_Line]) -> float:
        """Each line's is a guess, and the more there are, the later the last is likely to be."""
        surely = (
            (rounds + 1) * runtime_of(first.cluster, first.request, self._now, SHORT_GUESS)
            for first, _, _, rounds in lines
        )
        clusters = len({line.first.cluster for line in lines})
        longest = min(max(line.runtime for line in lines), LONG_GUESS)
        return max(*surely, _LAST_OF_MANY * math.log(clusters) * longest)

    def _slack_of(self, line: _Line, end: float) -> float:
        first = line.first
        own = line.rounds * line.runtime + slowest_of(first.cluster, first.request, self._now)
        return 0.0 if is_urgent(first) else max(end - own, 0.0)

    def _sites_to_cede(self, line: _Line, longer: list[_Line]) -> dict[str, Favourite]:
        """With the jobs that each is left to."""
        ceded: dict[str, Favourite] = {}
        for other in longer:
            if (
                len(other.sites) < len(line.sites)
                and other.span > max(line.span, _LEAST_SPAN)
                and self._now >= other.first.state.since + _LEAST_WAIT
                and may_give_way(line.first, other.first, self._now)
            ):
                kept = line.sites.difference(ceded)
                elsewhere = (self._yards[site] for site in kept - other.sites)
                if any(y.is_working and y.wait < _ELSEWHERE_WITHIN * other.span for y in elsewhere):
                    favourite = Favourite(other.first, needs_the_site=True)
                    ceded |= dict.fromkeys(kept & other.sites, favourite)
        return ceded

    def _widest_by_site(self, lines: list[_Line]) -> dict[str, Batch]:
        widest: dict[str, Batch] = {}
        for line in sorted(lines, key=lambda line: (line.first.request.cpus, line.span)):
            if line.first.request.cpus > 1:
                widest |= dict.fromkeys(line.sites.difference(self._ceded[line.first]), line.first)
        return widest

    def _wider_than(self, line: _Line, widest: Mapping[str, Batch]) -> dict[str, Favourite]:
        """A wide slot that is split among narrow jobs idles until the slowest of them ends."""
        return {
            site: Favourite(other, needs_the_site=False)
            for site, other in (widest.items() if self._slack[line.first] else ())
            if other.request.cpus > line.first.request.cpus and site in line.sites
        }


def is_urgent(batch: Batch) -> bool:
    """The next jobs of a workflow or a task wait for these, and a priority asks for haste."""
    return bool(batch.cluster.conductor) or batch.priority > 0
