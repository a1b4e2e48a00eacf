"""How many pilots each site should have on the way.

Waiting jobs are counted once, in the order in which fair share would start them. Each goes to a
slot that a running job will soon leave, or else is packed into a pilot that is queued or into an
imaginary new one (see `dispersal`). Free cores of pilots that have joined need no subtracting:
whatever they could take, the matchmaker has given them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import NamedTuple

from glidepool.core.factory.backlog import Backlog, Group
from glidepool.core.factory.foresight import Foresight
from glidepool.core.factory.muster import muster
from glidepool.core.factory.outlook import Outlook
from glidepool.core.factory.overflow import Overflow
from glidepool.core.factory.planner import Planner
from glidepool.core.factory.site import Site, Size
from glidepool.core.factory.yard import Yard
from glidepool.core.matching.matchmaker import Matchmaker

_GROUPS_PLACED = 64
_GROUPS_FOR_A_GANG = 8
"""It is tried on every pilot, so it costs as much as so many groups."""


class Need(NamedTuple):
    new: list[Size]
    queued: set[int]
    """The pending pilots that are still wanted."""
    starved: bool = False


class Demand:
    def __init__(self, matchmaker: Matchmaker, sites: Mapping[str, Site]) -> None:
        self._matchmaker, self._sites = matchmaker, sites
        self.backlog = Backlog(matchmaker, sites)
        self.foresight = Foresight(matchmaker, self.backlog)
        self.kept = set[int]()
        """The pilots that the latest plan has work for, which cannot start yet."""
        self.settled = True
        """If not, another plan made at once would ask for more."""

    def plan(self, now: float) -> dict[str, Need]:
        groups = self.backlog.groups(now)
        self.foresight.look_ahead(now)
        self._matchmaker.precedence, self._matchmaker.left_to_wait = {}, set()
        before, self.kept = self.kept, set()
        needs = {name: Need([], set()) for name in self._sites}
        if groups or self.foresight.upcoming or not self.backlog.complete:
            yards = {name: Yard(site, now) for name, site in self._sites.items()}
            self._fill(yards, groups, now)
            needs = {name: Need(y.sizes(), y.wanted, y.starved) for name, y in yards.items()}
        for site in self._sites.values():
            site.kept = self.kept
        self.settled = self.backlog.complete and self.kept <= before
        return needs

    def _fill(self, yards: dict[str, Yard], groups: list[Group], now: float) -> None:
        turns = self._in_turn(groups, yards, now)
        foremost = list(islice(turns, _GROUPS_PLACED))
        outlook = Outlook(yards, [parts[0] for parts in foremost], now)
        self._matchmaker.precedence = outlook.precedence
        planner, budget = Planner(yards, outlook, now), _GROUPS_PLACED
        overflow = Overflow(yards, now)
        for parts in chain(foremost, turns):
            group = parts[0]
            if budget <= 0:
                break
            if group.first.cluster.is_gang:
                with self._matchmaker.thrift.spending(group.first.cluster.owner, now):
                    muster(self._matchmaker, overflow.for_gang(parts), yards, self.kept, now)
                budget -= _GROUPS_FOR_A_GANG
            elif any(yards[fit.site].has_space for fit in group.fits):
                for part in overflow.split(group):
                    planner.place(part)
                budget -= 1
            else:
                for fit in group.fits:
                    yards[fit.site].starved |= group.jobs >= fit.per_pilot
        planner.hedge()
        self._matchmaker.left_to_wait = planner.left_to_wait
        self.foresight.provide(yards, self.kept, now)
        if budget <= 0 or not self.backlog.complete:  # Jobs that were left out may need any.
            for yard in yards.values():
                yard.wanted.update(berth.launch.id for berth in yard.empty if berth.launch)

    def _in_turn(
        self, groups: list[Group], yards: dict[str, Yard], now: float
    ) -> Iterator[list[Group]]:
        """The jobs that shares and limits would let start, as fair share would start them.

        A gang comes whole, as a group for each kind of node.
        """
        by_want: dict[object, list[Group]] = {}
        for group in groups:
            cluster = group.first.cluster
            by_want.setdefault(cluster if cluster.is_gang else group.first, []).append(group)
        wants = [parts for parts in by_want.values() if _is_whole(parts)]
        sizes = [(parts[0].first, sum(group.jobs for group in parts)) for parts in wants]
        # Shares are in cores, and jobs that need much memory use up the queues with few.
        usable = min((_usable_part(group) for group in groups if group.fits), default=1.0)
        cores = int(usable * sum(yard.cores_to_come for yard in yards.values()))
        limits, promised = self._matchmaker.limits, defaultdict[str, float](float)
        for index, jobs in self._matchmaker.allot(sizes, cores):
            parts = wants[index]
            first = parts[0].first
            request = first.request
            if first.cluster.is_gang:
                request, jobs = self._matchmaker.gang_of(first, now).total, 1
            if jobs := int(min(jobs, limits.room(request, promised))):
                for name, weight in request.limits:
                    promised[name] += weight * jobs
                yield parts if first.cluster.is_gang else [parts[0]._replace(jobs=jobs)]


def _usable_part(group: Group) -> float:
    return max(
        f.per_pilot * f.offer.request.cpus / f.offer.slot.amounts["cpus"] for f in group.fits
    )


def _is_whole(parts: list[Group]) -> bool:
    """A gang with a node that no site could run gets no pilots."""
    cluster = parts[0].first.cluster
    return not cluster.is_gang or sum(group.jobs for group in parts) == cluster.count
