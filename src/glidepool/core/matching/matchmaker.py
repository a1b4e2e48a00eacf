"""Keeps the waiting jobs and the pilots that could take them, and matches whenever either changes.

`round` says whose turn it is, and `placing` and `gathering` find the pilots.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterator, Sequence
from heapq import nsmallest
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

from glidepool.classad import lookup
from glidepool.core.agenda import Agenda
from glidepool.core.factory.allotting import Allotment
from glidepool.core.jobs.cluster import Cluster
from glidepool.core.jobs.job import Job
from glidepool.core.matching.classes import Classes
from glidepool.core.matching.gathering import Gang, Gatherer, Shape
from glidepool.core.matching.limits import Limits
from glidepool.core.matching.placing import Placer
from glidepool.core.matching.precedence import Precedence
from glidepool.core.matching.reach import alike
from glidepool.core.matching.reservations import Reservations
from glidepool.core.matching.round import Round, Stuck
from glidepool.core.matching.shares import SHARE_KEYS, Share, Shares
from glidepool.core.matching.slots import JobId, Pilot, Tenant
from glidepool.core.matching.thrift import Thrift
from glidepool.core.matching.vacancies import Vacancies
from glidepool.core.matching.waiting import Batch, Lane, deferred_until
from glidepool.model.reasons import Reason
from glidepool.model.settings import Settings
from glidepool.model.state import JobState, Placement, Request

_BATCHES_PER_PASS = 500
_LANES_BY_EXACT_SIZE = 1000
_OWN_KEYS = ("jobprio", "deferraltime", "expireunmatched", *SHARE_KEYS)


_Arrival = tuple[str, Iterator[tuple[Job, Sequence[int]]]]
"""A user, and groups of their jobs that are alike."""


class Match(NamedTuple):
    job: Job
    pilot: Pilot
    placement: Placement


class Matchmaker:
    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.shares = Shares(Settings())
        self.thrift = Thrift()
        self.classes = Classes()
        self.vacancies = vacancies = Vacancies(self.classes)
        self.fit, self.hosts, self.refresh = vacancies.fit, vacancies.hosts, vacancies.refresh
        self.reservations = Reservations(vacancies)
        self.placer = Placer(vacancies, self.reservations, self.obstacle)
        self.gatherer = Gatherer(vacancies, self.reservations)
        self.precedence: Precedence = {}
        self.left_to_wait = set[int]()
        """The clusters for which the factory's plan sends fewer pilots than they could fill."""
        self.lanes: dict[object, Lane] = {}
        self.live_lanes: dict[Share, dict[Lane, None]] = {}
        """Those that some pilot may be able to serve."""
        self.stuck: dict[Share, Stuck] = {}
        self.new_batches: list[tuple[Job, Batch]] = []
        self._arrivals: deque[_Arrival] = deque()
        self._put_off = Agenda[_Arrival](lambda _: True)
        self._deferred = Agenda[tuple[Job, Sequence[int]]](lambda _: True)
        self._early_nodes: dict[Cluster, list[tuple[Sequence[int], JobState]]] = {}
        """Idle nodes whose fellows are not all idle yet."""
        self._now = 0.0
        self._wake_at: float | None = None

    def configure(self, settings: Settings, now: float) -> bool:
        """Return whether every idle job must be enqueued again."""
        self.limits.configure(settings.concurrency_limits, settings.queues)
        if regrouped := self.shares.configure(settings, now):
            self.forget_jobs()
        return regrouped

    @property
    def next_pass(self) -> float | None:
        """When to run again even if nothing else changes."""
        if self._arrivals:
            return 0.0
        moments = self._wake_at, self._deferred.next, self._put_off.next
        return min((moment for moment in moments if moment is not None), default=None)

    @property
    def has_waiting_jobs(self) -> bool:
        return any(
            lane.first() or any(map(Batch.size, lane.parked)) for lane in self.lanes.values()
        )

    # Jobs

    def enqueue(self, cluster: Cluster, procs: Sequence[int], state: JobState, now: float) -> None:
        if cluster.is_gang:
            self._early_nodes.setdefault(cluster, []).append((procs, state))
        else:
            self._arrivals.append((cluster.owner, alike(cluster, procs, state, self.job_keys, now)))

    @property
    def job_keys(self) -> list[str]:
        return [*self.classes.job_keys, *_OWN_KEYS]

    def forget_jobs(self) -> None:
        self.precedence = {}
        self.lanes.clear()
        self.live_lanes.clear()
        self.reservations.clear()
        self._early_nodes.clear()
        self._arrivals.clear()
        self._put_off.clear()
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
        cluster, share = job.cluster, self.shares.of(job)
        own = cluster.id if cluster.max_queued or not fixed else None
        nodes = cluster.count if cluster.is_gang else 0
        key = (jobs, request.limits, fixed and size, own, share, cluster.queue, nodes)
        lane = self.lanes.get(key)
        batch = Batch(
            cluster,
            procs,
            job.state,
            priority if isinstance(priority, int) else 0,
            request,
            Lane(key, jobs, share, nodes) if lane is None else lane,
        )
        batch.elastic = not fixed
        return batch

    def _take_in_arrivals(self, now: float) -> None:
        """A slice of them, in rotation, so that a huge and varied submit delays nobody."""
        for job, procs in self._deferred.due(now):
            self.enqueue(job.cluster, procs, job.state, now)
        self._enqueue_whole_gangs(now)
        self._arrivals += self._put_off.due(now)
        budget = _BATCHES_PER_PASS
        while self._arrivals and budget:
            owner, groups = self._arrivals[0]
            if until := self.thrift.rests_until(owner, now):
                self._put_off.add(until, self._arrivals.popleft())
            elif group := next(groups, None):
                self._arrivals.rotate(-1)
                budget -= 1
                with self.thrift.spending(owner, now):
                    self._take_in(*group)
            else:
                self._arrivals.popleft()

    def _take_in(self, job: Job, procs: Sequence[int]) -> None:
        if until := deferred_until(job):
            self._deferred.add(until, (job, procs))
            return
        batch = self.batch_for(job, procs)
        lane = self.lanes[batch.lane.key] = batch.lane
        lane.add(batch)
        self._enliven(lane)
        self.new_batches.append((job, batch))

    def waiting(self, most: int) -> list[Batch]:
        """The first batches, each share's in the order in which they would start."""
        batches = (b for lane in self.lanes.values() for b in (*lane.batches(), *lane.parked))
        ordered = ((order, batch) for batch in batches if (order := batch.order()))
        return [batch for _, batch in nsmallest(most, ordered, key=itemgetter(0))]

    def set_aside(self, lane: Lane) -> None:
        """No pilot can serve it, until it gets a job or the pool a pilot."""
        if not lane:
            self.lanes.pop(lane.key, None)
        live = self.live_lanes.get(lane.share, {})
        live.pop(lane, None)
        if not live:
            self.live_lanes.pop(lane.share, None)

    def _enliven(self, lane: Lane) -> None:
        self.live_lanes.setdefault(lane.share, {})[lane] = None
        self.stuck.pop(lane.share, None)

    def _retire_if_empty(self, lane: Lane) -> None:
        if not lane:
            self.set_aside(lane)

    # Pilots

    def add_pilot(self, pilot: Pilot) -> bool:
        """Return whether every idle job must be enqueued again."""
        self.shares.add_pilot(pilot)
        if self.classes.add_pilot(pilot):
            self.forget_jobs()
            return True
        slots = self.classes.slot_class[pilot.id]
        peers = (peer for peer in slots.pilots.values() if peer is not pilot)
        nothing_new = not slots.residual and any(_covers(peer, pilot) for peer in peers)
        for lane in self.lanes.values():
            if lane.jobs.residual or lane.gang_size or not nothing_new:
                lane.unpark()
                self._enliven(lane)
        return False

    def remove_pilot(self, pilot: Pilot) -> None:
        self.classes.remove_pilot(pilot)
        self.shares.add_pilot(pilot, -1)
        self.vacancies.close(pilot)
        self.reservations.drop(self.reservations.by_pilot.get(pilot.id))

    def occupy(self, pilot: Pilot, cluster: Cluster, proc: int, placement: Placement) -> None:
        share = self.shares.get(cluster.owner, placement.group)
        share.served = turn = self.vacancies.turn
        self.vacancies.turn += 1
        pilot.move_in(Tenant(cluster, proc, placement, turn))
        self.shares.take(share, placement.request.cpus)
        self.limits.take(placement.request, cluster.queue)
        self.refresh(pilot)

    def vacate(self, pilot: Pilot, job: JobId) -> None:
        cluster, placement = pilot.tenants[job].cluster, pilot.move_out(job)
        self.shares.take(self.shares.get(cluster.owner, placement.group), -placement.request.cpus)
        self.limits.take(placement.request, cluster.queue, -1)
        self.refresh(pilot)

    # Matching

    def matches(self, now: float) -> Iterator[Match]:
        """The caller must move each job out of its idle state before asking for the next."""
        self._take_in_arrivals(now)
        self._now, self._wake_at = now, None
        self.reservations.drop_lapsed()
        if not (self.vacancies.open and self.live_lanes):
            return
        round = Round(self, now)
        for job, batch, pilot, (request, gpus) in round.offers():
            placement = Placement(
                pilot.id, pilot.next_slot(), request, gpus, group=batch.share.group
            )
            self.occupy(pilot, job.cluster, job.proc, placement)
            yield Match(job, pilot, placement)
            if job.cluster.is_gang and job.proc == job.cluster.count - 1:
                self._clear_away(job.cluster)
        self._wake_at = round.again_at if round.again_at < math.inf else None

    def obstacle(self, batch: Batch, request: Request) -> Reason | None:
        """What forbids its next job, or its gang, to take so much, however much room there is."""
        cluster = batch.cluster
        return (
            self.limits.obstacle(request)
            or self.limits.queue_obstacle(cluster.queue, cluster.count if cluster.is_gang else 1)
            or batch.share.obstacle(request.cpus)
        )

    def allot(self, wants: Sequence[tuple[Batch, int]], cores: int) -> list[tuple[int, int]]:
        """Given so many jobs like each batch's, which of them the next cores would go to."""
        return Allotment(self.shares, self.limits, wants).of(cores, self._now)

    # Gangs

    def gang(self, cluster: Cluster, now: float) -> Gang:
        """Its nodes, as they would be matched."""
        # Nodes that have run have a state each, so they are compared by what is made of them.
        shapes: dict[object, tuple[Job, Batch, list[int]]] = {}
        for state, run in cluster.runs(range(cluster.count)):
            for job, procs in alike(cluster, run, state, self.job_keys, now):
                batch = self.batch_for(job, ())
                key = job.proc if batch.elastic else (batch.lane.key, batch.request)
                shapes.setdefault(key, (job, batch, []))[2].extend(procs)
        return Gang(cluster, [Shape(*shape) for shape in shapes.values()])

    def gang_of(self, batch: Batch, now: float) -> Gang:
        if not batch.gang or batch.gang.withdrawals != batch.cluster.withdrawals:
            batch.gang = self.gang(batch.cluster, now)
        return batch.gang

    def _enqueue_whole_gangs(self, now: float) -> None:
        for cluster in list(self._early_nodes):
            idle = cluster.tally.phases["idle"]
            if not idle or (idle == cluster.count and not cluster.tally.placed):
                runs = self._early_nodes.pop(cluster)
                groups = chain(*(alike(cluster, *run, self.job_keys, now) for run in runs))
                self._arrivals.append((cluster.owner, groups))

    def _clear_away(self, cluster: Cluster) -> None:
        """All but the batch of node 0 were parked, where nothing would notice that they left."""
        for lane in list(self.lanes.values()):
            if lane.gang_size == cluster.count:
                lane.parked = [batch for batch in lane.parked if batch.first() is not None]
                self._retire_if_empty(lane)


def _covers(peer: Pilot, pilot: Pilot) -> bool:
    """Whether a job that is too large for `peer` is too large for `pilot` too."""
    have = peer.whole.amounts
    enough = all(amount <= have.get(name, 0) for name, amount in pilot.whole.amounts.items())
    return enough and not pilot.whole.gpus and pilot.whole.ends <= peer.whole.ends
