"""The waiting jobs as a plan needs them: in order, with like ones together, and where they fit.

A plan runs in the server's loop, so it reads only the head of the queue and tries only a few shapes
of job on the sites. The answers are kept, and the oldest are renewed first.
"""

from __future__ import annotations

import math
import sys
from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from heapq import nsmallest
from itertools import count
from typing import NamedTuple
from weakref import WeakValueDictionary

from glidepool.core.classes import job_clauses
from glidepool.core.job import Job
from glidepool.core.matchmaker import Matchmaker
from glidepool.core.mismatch import obstacles_to
from glidepool.core.reach import Reach
from glidepool.core.requests import UnusableRequest, request_of
from glidepool.core.site import Site
from glidepool.core.slots import Pilot, SlotAd
from glidepool.core.waiting import Batch, Order
from glidepool.model.state import Request

_BATCHES_READ, _SHAPES_TRIED = 2000, 16
_BATCHES_OF_A_LATER_CLUSTER = 16
_ANSWER_LIFE = 60.0
"""Requirements may depend on the time."""


class Offer(NamedTuple):
    request: Request
    slot: SlotAd
    sure: bool
    """If not, only a pilot can tell whether the site's nodes suit the job."""
    wants_full_size: bool = False
    """It asks about the pilot's size, and so might not take one made to measure."""


def offer_of(matchmaker: Matchmaker, site: Site, job: Job, batch: Batch) -> Offer | None:
    """What the job would take of a new pilot there."""
    for pilot, slots in site.models:
        if batch.lane.jobs.verdict(slots) and (
            fit := matchmaker.fit(job, batch, slots, pilot.whole)
        ):
            return Offer(fit[0], pilot.whole, True, batch.elastic or _asks_about_size(job, pilot))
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


def _asks_about_size(job: Job, pilot: Pilot) -> bool:
    asked = Reach(job, exprs=job_clauses(job)).other | Reach(pilot.whole, keys=["start"]).own
    return any(key in ("cpus", "memory") or key.startswith("total") for key in asked)


def how_many(request: Request, free: Mapping[str, int]) -> int:
    return min(free.get(name, 0) // amount for name, amount in request.amounts() if amount)


class Fit(NamedTuple):
    site: str
    offer: Offer
    per_pilot: int


class Group(NamedTuple):
    """Jobs that fit the same sites equally well, and run about as long."""

    first: Batch
    fits: list[Fit]
    jobs: int


class _Shape:
    """Jobs that no site can tell apart."""

    def __init__(self) -> None:
        self.fits: list[Fit] = []
        self.likeness = 0
        self.tried = -math.inf

    def try_on(
        self, matchmaker: Matchmaker, sites: Iterable[Site], batch: Batch, now: float
    ) -> None:
        job, request = Job(batch.cluster, batch.first() or 0, now), batch.request
        self.fits = [
            Fit(site.name, offer, how_many(offer.request, offer.slot.amounts))
            for site in sites
            if (offer := offer_of(matchmaker, site, job, batch))
        ]
        where = tuple(
            (fit.site, fit.offer.sure, fit.offer.wants_full_size, fit.per_pilot)
            for fit in self.fits
        )
        self.likeness, self.tried = hash((request.cpus, request.other, request.limits, where)), now


class Backlog:
    def __init__(self, matchmaker: Matchmaker, sites: Mapping[str, Site]) -> None:
        self._matchmaker, self._sites = matchmaker, sites
        self._entries: list[tuple[Order, int, Batch, _Shape]] = []
        self._shapes: WeakValueDictionary[object, _Shape] = WeakValueDictionary()
        self._serial = count()
        self._sweep_at = 2 * _BATCHES_READ
        self.sites_changed = -math.inf
        """When something was last learned of a site's nodes."""
        self.complete = True
        """Whether the latest groups left out no batch for want of time to try it."""

    def start_over(self) -> None:
        self._entries.clear()
        self._shapes.clear()
        if self._sites:
            self.add(self._matchmaker.waiting(sys.maxsize))

    def add(self, batches: Iterable[Batch]) -> None:
        for batch in batches:
            if order := batch.order():
                key = batch if batch.elastic else (batch.lane, batch.request)
                shape = self._shapes.setdefault(key, _Shape())
                insort(self._entries, (order, next(self._serial), batch, shape))
        if len(self._entries) > self._sweep_at:
            self._sweep_at = 2 * max(len(self._head(sys.maxsize)), _BATCHES_READ)

    def groups(self, now: float) -> list[Group]:
        """In the order in which they would start."""
        head = self._head(_BATCHES_READ)
        stale = max(self.sites_changed, now - _ANSWER_LIFE)
        due = {shape: batch for batch, shape, _ in head if shape.tried <= stale}
        turns: defaultdict[int, Iterator[int]] = defaultdict(count)  # Clusters take turns.
        urgency = {shape: (shape.tried, next(turns[due[shape].cluster.id])) for shape in due}
        for shape in nsmallest(_SHAPES_TRIED, due, key=urgency.__getitem__):
            shape.try_on(self._matchmaker, self._sites.values(), due[shape], now)
        self.complete = all(shape.tried > -math.inf for shape in due)
        firsts: dict[object, tuple[Batch, list[Fit]]] = {}
        sizes: dict[object, int] = {}
        for batch, shape, size in head:
            if shape.fits:
                key = shape.likeness, int(batch.cluster.usual_runtime or 0).bit_length()
                if key in sizes:
                    sizes[key] += size
                else:
                    firsts[key], sizes[key] = (batch, shape.fits), size
        return [Group(*firsts[key], jobs) for key, jobs in sizes.items()]

    def _head(self, most: int) -> list[tuple[Batch, _Shape, int]]:
        """So many, then a few of each later cluster: jobs that cannot run must not hide those.

        Lets go of the batches on the way that no longer wait.
        """
        entries, lanes = self._entries, self._matchmaker.lanes
        head: list[tuple[Batch, _Shape, int]] = []
        read, taken, lapsed = 0, Counter[int](), set[int]()
        while read < len(entries) and len(head) < 2 * most:
            (priority, cluster, _), serial, batch, shape = entries[read]
            read += 1
            # When jobs are classed afresh, new batches in new lanes take the place of the old.
            if not (size := batch.size()) or lanes.get(batch.lane.key) is not batch.lane:
                lapsed.add(serial)
                continue
            head.append((batch, shape, size))
            taken[cluster] += 1
            if len(head) >= most and taken[cluster] >= _BATCHES_OF_A_LATER_CLUSTER:
                read = bisect_left(entries, ((priority, cluster + 1, 0),), read)
        if lapsed:
            entries[:read] = [entry for entry in entries[:read] if entry[1] not in lapsed]
        return head
