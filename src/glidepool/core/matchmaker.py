"""Chooses the next job and the pilot for it. It runs whenever something changes, not in cycles.

Jobs go in order of priority, then age. A job that does not fit lets later ones pass for as long as
it could not start anyway, because of jobs that were already running when it first had to wait.
From then on one pilot keeps what comes free for it. So cores do not stand idle behind one long
job, and no stream of small jobs can starve a large one.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from heapq import heapify, heappop, heappush, nsmallest
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from glidepool.classad import lookup
from glidepool.core.agenda import Agenda
from glidepool.core.classes import Classes, JobClass, SlotClass, Tier, rank
from glidepool.core.cluster import Cluster
from glidepool.core.job import Job
from glidepool.core.limits import Limits
from glidepool.core.reach import alike
from glidepool.core.requests import UnusableRequest, request_of
from glidepool.core.slots import JobId, Pilot, SlotAd, Tenant
from glidepool.core.waiting import ANY_MEMORY, Batch, Lane
from glidepool.model.state import JobState, Placement, Request

_BATCHES_PER_PASS = 500
_MATCHES_PER_PASS = 2000
_SIZES_TRIED_PER_LANE = 8
_LANES_BY_EXACT_SIZE = 1000
_VOLATILE_INTERVAL = 1.0
_QUICK_RERUNS, _RERUN_EVERY = 25, 1.0
_OWN_KEYS = ("jobprio", "deferraltime", "expireunmatched")


class Match(NamedTuple):
    job: Job
    pilot: Pilot
    placement: Placement


class Reservation(NamedTuple):
    job: str
    request: Request


def deferred_until(job: Job) -> float | None:
    state = job.state
    # Or a job whose policy is never satisfied would fill the disk with its events.
    if state.completions >= _QUICK_RERUNS and job.now < (
        rested := (state.started or 0) + _RERUN_EVERY
    ):
        return rested
    moment = lookup(job, "deferraltime", None, job.cluster.submitted)
    return moment if isinstance(moment, int | float) and moment > job.now else None


class Matchmaker:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.classes = Classes()
        self.lanes: dict[object, Lane] = {}
        self.reservations: dict[int, Reservation] = {}
        """By pilot, as the latest pass left them."""
        self.new_batches: list[tuple[Job, Batch]] = []
        self._live_lanes: dict[Lane, None] = {}
        """Those that some pilot may be able to serve."""
        self._arrivals: deque[Iterator[tuple[Job, Sequence[int]]]] = deque()
        self._deferred = Agenda[tuple[Job, Sequence[int]]](lambda _: True)
        self._open_pilots: set[int] = set()
        self._turn = 0
        self._wake_at: float | None = None

    @property
    def next_pass(self) -> float | None:
        """When to run again even if nothing else changes."""
        if self._arrivals:
            return 0.0
        return min((t for t in (self._wake_at, self._deferred.next) if t is not None), default=None)

    @property
    def has_waiting_jobs(self) -> bool:
        return any(
            lane.first() or any(map(Batch.size, lane.parked)) for lane in self.lanes.values()
        )

    # Jobs

    def enqueue(self, cluster: Cluster, procs: Sequence[int], state: JobState, now: float) -> None:
        self._arrivals.append(alike(cluster, procs, state, self.job_keys, now))

    @property
    def job_keys(self) -> list[str]:
        return [*self.classes.job_keys, *_OWN_KEYS]

    def forget_jobs(self) -> None:
        self.lanes.clear()
        self._live_lanes.clear()
        self._arrivals.clear()
        self._deferred.clear()

    def sweep(self) -> None:
        """Free what jobs that were held or removed in bulk left in lanes that do not move."""
        for lane in list(self.lanes.values()):
            lane.sweep()
            self._retire_if_empty(lane)

    def batch_for(self, job: Job, procs: Sequence[int]) -> Batch:
        jobs, fixed = self.classes.classify(job), self.classes.fixed_request(job)
        request = fixed or Request()
        priority = lookup(job, "jobprio", None, job.now)
        size: tuple[object, ...] = (
            request.cpus,
            request.other,
            request.seconds,
            request.disk.bit_length(),
        )
        # A lane is searched from large jobs to small, which fails if a slot wants only large ones.
        if self.classes.slots_read_sizes:
            exact = len(self.lanes) < _LANES_BY_EXACT_SIZE
            size += (request.memory, request.disk) if exact else (request.memory.bit_length(),)
        own = job.cluster.id if job.cluster.max_queued or not fixed else None
        key = (jobs, request.limits, fixed and size, own)
        lane = self.lanes.get(key)
        batch = Batch(
            job.cluster,
            procs,
            job.state,
            priority if isinstance(priority, int) else 0,
            request,
            Lane(key, jobs) if lane is None else lane,
        )
        batch.elastic = not fixed
        return batch

    def _take_in_arrivals(self, now: float) -> None:
        """A slice of them, in rotation, so that a huge and varied submit delays nobody."""
        for job, procs in self._deferred.due(now):
            self.enqueue(job.cluster, procs, job.state, now)
        budget = _BATCHES_PER_PASS
        while self._arrivals and budget:
            arrival = next(self._arrivals[0], None)
            if arrival is None:
                self._arrivals.popleft()
                continue
            self._arrivals.rotate(-1)
            budget -= 1
            job, procs = arrival
            if until := deferred_until(job):
                self._deferred.add(until, arrival)
                continue
            batch = self.batch_for(job, procs)
            lane = self.lanes[batch.lane.key] = batch.lane
            lane.add(batch)
            self._live_lanes[lane] = None
            self.new_batches.append((job, batch))

    def waiting(self, most: int) -> list[Batch]:
        """The first batches, in the order in which they would start if there were room."""
        batches = (b for lane in self.lanes.values() for b in (*lane.batches(), *lane.parked))
        ordered = ((order, batch) for batch in batches if (order := batch.order()))
        return [batch for _, batch in nsmallest(most, ordered, key=itemgetter(0))]

    def _retire_if_empty(self, lane: Lane) -> None:
        if not lane:
            self.lanes.pop(lane.key, None)
            self._live_lanes.pop(lane, None)

    # Pilots

    def add_pilot(self, pilot: Pilot) -> bool:
        """Return whether every idle job must be enqueued again."""
        if self.classes.add_pilot(pilot):
            self.forget_jobs()
            return True
        slots = self.classes.slot_class[pilot.id]
        peers = (peer for peer in slots.pilots.values() if peer is not pilot)
        nothing_new = not slots.residual and any(_covers(peer, pilot) for peer in peers)
        for lane in self.lanes.values():
            if lane.jobs.residual or not nothing_new:
                lane.unpark()
                self._live_lanes[lane] = None
        return False

    def remove_pilot(self, pilot: Pilot) -> None:
        self.classes.remove_pilot(pilot)
        self._open_pilots.discard(pilot.id)
        self.reservations.pop(pilot.id, None)

    def refresh(self, pilot: Pilot) -> None:
        """Call when a pilot's availability or free cores may have changed."""
        open_pilots = self.classes.slot_class[pilot.id].open
        if pilot.free.amounts["cpus"] > 0 and not pilot.unavailable:
            open_pilots[pilot.id] = pilot
            self._open_pilots.add(pilot.id)
        else:
            open_pilots.pop(pilot.id, None)
            self._open_pilots.discard(pilot.id)

    def occupy(self, pilot: Pilot, cluster: Cluster, proc: int, placement: Placement) -> None:
        pilot.move_in(Tenant(cluster, proc, placement, self._turn))
        self._turn += 1
        self.limits.take(placement.request)
        self.refresh(pilot)

    def vacate(self, pilot: Pilot, job: JobId) -> None:
        self.limits.take(pilot.move_out(job).request, -1)
        self.refresh(pilot)

    # Matching

    def matches(self, now: float) -> Iterator[Match]:
        """The caller must move each job out of its idle state before asking for the next."""
        self._take_in_arrivals(now)
        self._wake_at = None
        self.reservations.clear()
        if not self._open_pilots:
            return
        # Each entry is a lane's next chance with one tier of slots, under a cap on memory.
        chances = [
            (-tier.slot_rank, head[0], number, lane, tier, ANY_MEMORY, _SIZES_TRIED_PER_LANE)
            for number, (lane, tier) in enumerate(self._lanes_with_open_slots())
            if (head := lane.first())
        ]
        heapify(chances)
        budget = _MATCHES_PER_PASS
        while chances and self._open_pilots:
            preference, order, number, lane, tier, memory, tries = heappop(chances)
            if not (head := lane.first(memory)):
                continue
            if head[0] == order:
                if not budget:
                    self._wake_at = now
                    return
                batch, job = head[1], Job(head[1].cluster, order[2], now)
                if self.limits.obstacle(batch.request) or batch.cluster.runs_its_most:
                    continue
                budget -= 1
                if match := self._place(job, batch, tier):
                    yield match
                elif not self._park_if_hopeless(job, batch):
                    self._reserve(job, batch, tier)
                    memory, tries = self._less_memory(batch, tier), tries - 1
                    if memory < 0 or not tries:
                        continue
            heappush(chances, (preference, head[0], number, lane, tier, memory, tries))

    def _lanes_with_open_slots(self) -> Iterator[tuple[Lane, Tier]]:
        for lane in list(self._live_lanes):
            tiers = self.classes.tiers(lane.jobs)
            if not tiers or not lane.first():
                del self._live_lanes[lane]
                self._retire_if_empty(lane)
                continue
            yield from ((lane, tier) for tier in tiers if any(c.open for c in tier.classes))

    def _place(self, job: Job, batch: Batch, tier: Tier) -> Match | None:
        offers = (
            (pilot, fit)
            for slots in tier.classes
            for pilot in slots.open.values()
            if (fit := self.fit(job, batch, slots, pilot.free))
            and not self.kept_from(pilot, fit[0])
            and (fit[0].seconds or not pilot.is_too_late_for(job))
            and not (batch.elastic and self.limits.obstacle(fit[0]))
        )
        if batch.lane.jobs.ranks_each_match:
            best = max(offers, key=lambda offer: rank(job, offer[0].free, job.now), default=None)
        else:
            best = next(offers, None)
        if not best:
            return None
        pilot, (request, gpus) = best
        placement = Placement(pilot.id, pilot.next_slot(), request, gpus)
        self.occupy(pilot, job.cluster, job.proc, placement)
        return Match(job, pilot, placement)

    def fit(
        self, job: Job, batch: Batch, slots: SlotClass, slot: SlotAd
    ) -> tuple[Request, tuple[str, ...]] | None:
        """What the job would take of a slot whose class it matches, if it can run there."""
        request = batch.request
        if batch.elastic:
            try:
                request = request_of(job, self.classes.resources, slot)
            except UnusableRequest:
                return None
        if not slot.holds(request) or not batch.lane.jobs.residual_holds(job, slots, slot):
            return None
        if request.seconds and request.seconds > slot.time_left(job.now):
            return None
        gpus = slot.gpus_for(job, request) if request.other else ()
        return None if gpus is None else (request, gpus)

    def hosts(self, job: Job, batch: Batch) -> Iterator[Pilot]:
        """The pilots that could run the job if they were empty."""
        for tier in self.classes.tiers(batch.lane.jobs):
            for slots in tier.classes:
                for pilot in slots.pilots.values():
                    if self.fit(job, batch, slots, pilot.whole):
                        yield pilot

    def kept_from(self, pilot: Pilot, request: Request) -> Reservation | None:
        """The reservation, if any, that this request would eat into."""
        if reservation := self.reservations.get(pilot.id):
            free, asked = pilot.free.amounts, dict(request.amounts())
            for name, kept in reservation.request.amounts():
                if kept and asked.get(name) and free[name] - asked[name] < kept:
                    return reservation
        return None

    def _park_if_hopeless(self, job: Job, batch: Batch) -> bool:
        if self._depends_on_time(batch.lane.jobs):
            self._wake_at = job.now + _VOLATILE_INTERVAL
            return False
        if any(self.hosts(job, batch)):
            return False
        batch.lane.park(batch)
        return True

    def _depends_on_time(self, jobs: JobClass) -> bool:
        tiers = self.classes.tiers(jobs)
        return jobs.volatile or any(slots.volatile for tier in tiers for slots in tier.classes)

    def _reserve(self, job: Job, batch: Batch, tier: Tier) -> None:
        if batch.blocked_at is None:
            batch.blocked_at = self._turn
        candidates = [
            (pilot, fit[0])
            for slots in tier.classes
            for pilot in slots.open.values()
            if pilot.id not in self.reservations
            and not pilot.is_too_late_for(job)
            and (fit := self.fit(job, batch, slots, _without_elders(pilot, batch.blocked_at)))
        ]
        if candidates:
            pilot, request = max(candidates, key=lambda pair: _readiness(*pair))
            self.reservations[pilot.id] = Reservation(job.id, request)

    def _less_memory(self, batch: Batch, tier: Tier) -> int:
        """The most that a later job of the lane can ask for and hope to start where this cannot."""
        rest = replace(batch.request, memory=0, disk=0)
        pilots = (pilot for slots in tier.classes for pilot in slots.open.values())
        free = (pilot.free.amounts["memory"] for pilot in pilots if pilot.free.holds(rest))
        return min(batch.request.memory - 1, max(free, default=-1))


def _covers(peer: Pilot, pilot: Pilot) -> bool:
    """Whether a job that is too large for `peer` is too large for `pilot` too."""
    have = peer.whole.amounts
    enough = all(amount <= have.get(name, 0) for name, amount in pilot.whole.amounts.items())
    return enough and not pilot.whole.gpus and pilot.whole.ends <= peer.whole.ends


def _without_elders(pilot: Pilot, turn: int) -> SlotAd:
    """What would be free if only the jobs placed before that turn were running."""
    slot = pilot.whole.copy()
    for tenant in pilot.tenants.values():
        if tenant.turn < turn:
            slot.take(tenant.placement)
    return slot


def _readiness(pilot: Pilot, request: Request) -> float:
    free = pilot.free.amounts
    return min(free[name] / amount for name, amount in request.amounts() if amount)
