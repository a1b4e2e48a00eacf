"""How many pilots each site should have on the way.

Waiting jobs are counted once, in the order in which they would start. Each goes to a slot that a
running job will soon leave, or else is packed into a pilot that is queued or into an imaginary new
one, wherever its wait and the pilot's waste come to least. Free cores of pilots that have joined
need no subtracting: whatever they could take, the matchmaker has given them.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from glidepool.core.backlog import Backlog, Fit, Group, Offer
from glidepool.core.limits import Limits
from glidepool.core.site import Site, Size
from glidepool.core.slots import RUNTIME_MARGIN
from glidepool.core.turnover import longest, runtime_of
from glidepool.core.yard import Yard

_GROUPS_PLACED = 64
_PATIENCE, _SLACK = 2.0, 60.0
"""A queued pilot is counted on until its wait is this many times, and seconds, a new one's."""
_THRIFT = 2.0
"""The seconds of waiting that are worth one second of an unused core, for each of a job's cores."""
_LONGEST_DELAY = 3600.0
"""The most that a job is kept waiting to avoid waste."""
_STRAGGLING = 0.25
"""The last of n jobs is taken to end this many runtimes, times ln(n), after the usual one."""


class Need(NamedTuple):
    new: list[Size]
    queued: set[int]
    """The pending pilots that are still wanted."""
    starved: bool = False


class _Place(NamedTuple):
    yard: Yard
    offer: Offer
    waste: float


class _Choice(NamedTuple):
    """A site's queued pilots, or new ones there."""

    cost: tuple[float, ...]
    start_by: float
    is_new: bool
    place: _Place


def plan(backlog: Backlog, limits: Limits, sites: Iterable[Site], now: float) -> dict[str, Need]:
    if not (groups := backlog.groups(now)) and backlog.complete:
        return {site.name: Need([], set()) for site in sites}
    yards = {site.name: Yard(site, now) for site in sites}
    planner, budget = _Planner(yards, limits, now), _GROUPS_PLACED
    for group in groups:
        if budget and any(yards[f.site].has_space for f in group.fits if f.site in yards):
            planner.place(group)
            budget -= 1
        elif budget:
            for fit in (fit for fit in group.fits if fit.site in yards):
                yards[fit.site].starved |= group.jobs >= fit.per_pilot
    # A pilot that is not counted on keeps its place in the queue while it could still be of use.
    for yard, offer, jobs in planner.hedges:
        yard.fill_queued(offer, jobs, math.inf)
    if not (budget and backlog.complete):  # The jobs that were left out may need any of them.
        for yard in yards.values():
            yard.wanted.update(berth.launch.id for berth in yard.empty if berth.launch)
    return {name: Need(yard.sizes(), yard.wanted, yard.starved) for name, yard in yards.items()}


class _Planner:
    def __init__(self, yards: dict[str, Yard], limits: Limits, now: float) -> None:
        self._yards, self._limits, self._now = yards, limits, now
        self._promised: defaultdict[str, float] = defaultdict(float)
        self._last_end = max(yard.turnover.last_end for yard in yards.values())
        self.hedges: list[tuple[Yard, Offer, int]] = []

    def place(self, group: Group) -> None:
        if not (jobs := self._runnable(group)):
            return
        runtime = runtime_of(group.first.cluster, self._now)
        fits = [(self._yards[fit.site], fit) for fit in group.fits if fit.site in self._yards]
        if usual := group.first.cluster.usual_runtime:
            fits = [
                pair for pair in fits if pair[1].offer.slot.lifetime >= usual * RUNTIME_MARGIN
            ] or fits
        sure = [
            _Place(yard, fit.offer, _waste(yard.site, fit, jobs, runtime))
            for yard, fit in fits
            if fit.offer.sure and yard.trusted
        ]
        # Jobs that will end before those now running do can wait without delaying the whole.
        leeway = min(max(self._last_end - longest(runtime), 0.0), _LONGEST_DELAY)
        sharing = _Sharing(sure, jobs, runtime)
        if not group.first.cluster.tally.placed:
            sharing.hurry_first()
        sharing.share(leeway, trust_runtime=bool(group.first.cluster.usual_runtime))
        for yard, fit in fits:
            yard.starved |= sharing.left >= fit.per_pilot
            if not (fit.offer.sure and yard.trusted):
                self.hedges.append((yard, fit.offer, jobs - sharing.absorbed))
                if sharing.left:
                    yard.probe()
        for yard, offer, waste in sure:
            if yard.empty and yard.empty[0].wait > sharing.soonest and waste <= sharing.most_waste:
                self.hedges.append((yard, offer, jobs - sharing.absorbed))

    def _runnable(self, group: Group) -> int:
        request = group.first.request
        jobs = int(min(group.jobs, self._limits.room(request, self._promised)))
        for name, weight in request.limits:
            self._promised[name] += weight * jobs
        return jobs


class _Sharing:
    """Shares one group's jobs among the sites that can be counted on for them."""

    def __init__(self, places: list[_Place], jobs: int, runtime: float) -> None:
        self._places, self._runtime = places, runtime
        self.left, self.absorbed = jobs, 0
        self.soonest = _tolerable(min((place.yard.wait for place in places), default=0.0))
        self.most_waste = 0.0
        """Of the pilots that were given jobs."""

    def hurry_first(self) -> None:
        """Little is worth saving at the cost of a cluster's first job."""
        for choice in self._choices(leeway=0.0, longest_delay=_SLACK):
            if self._fill(choice, 1):
                return

    def share(self, leeway: float, trust_runtime: bool) -> None:
        for yard, offer, _ in self._places:
            if yard.begun and yard.wait <= max(self.soonest, leeway):
                self.left = yard.top_up(offer, self.left)
        reached = -math.inf
        for choice in self._choices(leeway, _LONGEST_DELAY) if self.left else ():
            if choice.start_by > reached:
                self._absorb(reached := choice.start_by)
            if not self.left:
                return
            # Short jobs can follow one another on a new pilot, and still start in time.
            spare = choice.start_by - choice.place.yard.wait if trust_runtime else 0.0
            rounds = 1 + int(max(spare, 0.0) // self._runtime)
            self._fill(choice, math.ceil(self.left / rounds), rounds)

    def _choices(self, leeway: float, longest_delay: float) -> list[_Choice]:
        """Best first. A wait within the leeway costs nothing."""
        choices = []
        for place in (place for place in self._places if place.yard.has_space):
            yard = place.yard
            price = min(_THRIFT * place.waste, longest_delay)
            for is_new, wait in (False, (yard.wait - _SLACK) / _PATIENCE), (True, yard.wait):
                start_by = max(wait, leeway)
                cost = start_by + price, place.waste, wait
                choices.append(_Choice(cost, start_by, is_new, place))
        return sorted(choices, key=lambda choice: choice.cost)

    def _fill(self, choice: _Choice, abreast: int, rounds: int = 1) -> int:
        yard, offer, waste = choice.place
        if choice.is_new:
            taken = abreast - yard.fill_new(offer, abreast)
        else:
            taken = abreast - yard.fill_queued(offer, abreast, _tolerable(yard.wait))
        if taken:
            yard.turnover.expect(yard.wait + rounds * self._runtime, offer.request, taken)
            self.left = max(self.left - rounds * taken, 0)
            self.most_waste = max(self.most_waste, waste)
        return taken

    def _absorb(self, within: float) -> None:
        left = float(self.left)
        for yard, offer, _ in self._places:
            left = yard.turnover.absorb(offer.request, left, self._runtime, within)
        self.absorbed += self.left - math.ceil(left)
        self.left = math.ceil(left)


def _waste(site: Site, fit: Fit, jobs: int, runtime: float) -> float:
    """The core-seconds that a pilot full of these jobs leaves unused, for each core they use."""
    abreast = min(fit.per_pilot, jobs)
    life = runtime * (1 + _STRAGGLING * math.log(abreast)) + site.settings.idle_exit
    return life * fit.offer.slot.amounts["cpus"] / (abreast * fit.offer.request.cpus) - runtime


def _tolerable(wait: float) -> float:
    return _PATIENCE * wait + _SLACK
