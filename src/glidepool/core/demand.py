"""How many pilots each site should have on the way.

Waiting jobs are packed, in the order in which they would start, into pilots that are queued and
then into imaginary new ones, so each is counted once. Pilots that have joined need no subtracting:
whatever they could take, the matchmaker has given them.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from glidepool.core.job import Job
from glidepool.core.matchmaker import Matchmaker
from glidepool.core.mismatch import obstacles_to
from glidepool.core.requests import UnusableRequest, request_of
from glidepool.core.site import Site
from glidepool.core.slots import SlotAd
from glidepool.core.waiting import Batch
from glidepool.model.state import Launch, Request

_BATCHES_PLANNED = 2000
_PATIENCE, _SLACK = 2.0, 60.0
"""A queued pilot is counted on until its wait is this many times, and seconds, beyond the best."""


class Offer(NamedTuple):
    request: Request
    slot: SlotAd
    sure: bool
    """If not, only a pilot can tell whether the site's nodes suit the job."""


def offer_of(matchmaker: Matchmaker, site: Site, job: Job, batch: Batch) -> Offer | None:
    """What the job would take of a new pilot there."""
    for pilot, slots in site.models:
        if batch.lane.jobs.verdict(slots) and (
            fit := matchmaker.fit(job, batch, slots, pilot.whole)
        ):
            return Offer(fit[0], pilot.whole, sure=True)
    if not site.is_unexplored(job.now):
        return None
    guess = site.guess.pilot
    try:
        request = (
            request_of(job, matchmaker.classes.resources, guess.whole)
            if batch.elastic
            else batch.request
        )
    except UnusableRequest:
        return None
    hopeful = guess.whole.holds(request) and not obstacles_to(job, request, guess)
    return Offer(request, guess.whole, sure=False) if hopeful else None


def wastes_gpus(site: Site, request: Request) -> bool:
    return site.settings.gpus > 0 and "gpus" not in dict(request.other)


class Need(NamedTuple):
    new: int
    queued: set[int]
    """The pending pilots that are still wanted."""


class _Berth:
    """A pilot that has yet to join."""

    def __init__(self, launch: Launch | None, wait: float) -> None:
        self.launch, self.wait = launch, wait
        self.free: dict[str, int] | None = None

    def fill(self, offer: Offer, jobs: int) -> int:
        """Return how many of the jobs it takes."""
        free = self.free or dict(offer.slot.amounts)
        amounts = [(name, amount) for name, amount in offer.request.amounts() if amount]
        taken = min(jobs, *(free.get(name, 0) // amount for name, amount in amounts))
        if taken:
            self.free = free
            for name, amount in amounts:
                free[name] -= taken * amount
        return taken


class _Yard:
    """One site's berths."""

    def __init__(self, site: Site, now: float) -> None:
        self.site, self.room, self.wait = site, site.room(now), site.expected_wait(now)
        pending = site.pending()
        self.berths = [_Berth(x, max(self.wait, now - x.requested)) for x in pending]
        self.need = Need(0, set())
        self.has_pending = bool(pending)
        self.trusted = site.state.paused is None and not site.outage

    def fill_existing(self, offer: Offer, jobs: int, longest_wait: float) -> int:
        """Return how many of the jobs are left."""
        for berth in self.berths:
            if jobs and berth.wait <= longest_wait and (taken := berth.fill(offer, jobs)):
                jobs -= taken
                if berth.launch:
                    self.need.queued.add(berth.launch.id)
        self.berths = [berth for berth in self.berths if not berth.free or berth.free["cpus"]]
        return jobs

    def fill_new(self, offer: Offer, jobs: int) -> int:
        while jobs and self.need.new < self.room:
            self.berths.append(berth := _Berth(None, self.wait))
            self.need = self.need._replace(new=self.need.new + 1)
            jobs -= berth.fill(offer, jobs)
        return jobs

    def probe(self) -> None:
        if self.room and not self.has_pending:
            self.need = self.need._replace(new=max(self.need.new, 1))

    @property
    def has_space(self) -> bool:
        return bool(self.berths) or self.need.new < self.room


def plan(matchmaker: Matchmaker, sites: Iterable[Site], now: float) -> dict[str, Need]:
    yards = [_Yard(site, now) for site in sites]
    planner = _Planner(matchmaker, now)
    for batch in matchmaker.waiting(_BATCHES_PLANNED):
        if not (open_yards := [yard for yard in yards if yard.has_space]):
            break
        planner.place(batch, open_yards)
    # A pilot that is not counted on keeps its place in the queue while it could still be of use.
    for yard, offer, jobs in planner.hedges:
        yard.fill_existing(offer, jobs, float("inf"))
    return {yard.site.name: yard.need for yard in yards}


class _Planner:
    def __init__(self, matchmaker: Matchmaker, now: float) -> None:
        self._matchmaker, self._now = matchmaker, now
        self._limits: defaultdict[str, float] = defaultdict(float)
        self._absorbed: Counter[int] = Counter()
        self.hedges: list[tuple[_Yard, Offer, int]] = []

    def place(self, batch: Batch, yards: list[_Yard]) -> None:
        if not (jobs := self._runnable(batch)):
            return
        job = Job(batch.cluster, batch.first() or 0, self._now)
        offers = [
            (yard, offer)
            for yard in yards
            if (offer := offer_of(self._matchmaker, yard.site, job, batch))
            and not wastes_gpus(yard.site, offer.request)
        ]
        dependable = [(yard, offer) for yard, offer in offers if offer.sure and yard.trusted]
        dependable.sort(key=lambda pair: (pair[0].wait, _unused(pair[1], jobs)))
        longest_wait = _tolerable(dependable[0][0].wait) if dependable else 0.0
        left = jobs
        for yard, offer in dependable:
            left = yard.fill_existing(offer, left, longest_wait)
        for yard, offer in dependable:
            left = yard.fill_existing(offer, left, _tolerable(yard.wait))
            left = yard.fill_new(offer, left - self._absorb(batch, left, yard.wait))
        for yard, offer in offers:
            doubtful = not (offer.sure and yard.trusted)
            if doubtful and left:
                yard.probe()
            if doubtful or any(berth.wait > longest_wait for berth in yard.berths):
                self.hedges.append((yard, offer, jobs))

    def _runnable(self, batch: Batch) -> int:
        jobs = int(min(batch.size(), self._matchmaker.limits.room(batch.request, self._limits)))
        for name, weight in batch.request.limits:
            self._limits[name] += weight * jobs
        return jobs

    def _absorb(self, batch: Batch, jobs: int, wait: float) -> int:
        """How many of the jobs will get their running siblings' slots within this time."""
        cluster = batch.cluster
        if not (runtime := cluster.usual_runtime):
            return 0
        turnover = int(cluster.tally.placed * wait / runtime)
        absorbed = max(min(jobs, turnover - self._absorbed[cluster.id]), 0)
        self._absorbed[cluster.id] += absorbed
        return absorbed


def _tolerable(wait: float) -> float:
    return _PATIENCE * wait + _SLACK


def _unused(offer: Offer, jobs: int) -> float:
    """The part of a new pilot's cores that these jobs would leave idle."""
    cores = _Berth(None, 0.0).fill(offer, jobs) * offer.request.cpus
    return 1 - cores / offer.slot.amounts["cpus"]
