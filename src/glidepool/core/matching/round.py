"""One round of matching: group, then user, then job, until no waiting job finds room."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import heapify, heappop, heappush
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from glidepool.core.jobs.job import Job
from glidepool.core.matching.classes import Tier
from glidepool.core.matching.placing import Offer
from glidepool.core.matching.precedence import goes_before
from glidepool.core.matching.shares import Share, Standing
from glidepool.core.matching.waiting import ANY_MEMORY, Batch, Lane, Order, deferred_until

if TYPE_CHECKING:
    from glidepool.core.matching.matchmaker import Matchmaker

_TRIES_PER_ROUND = 2000
_SIZES_TRIED_PER_LANE = 8
_GANGS_TRIED_PER_SHARE = 16
_VOLATILE_INTERVAL = 1.0
_SHARES_ALWAYS_TRIED, _STUCK_FOR = 4, 10.0
"""The first shares may reserve. A later one is tried only if a job of its might start."""


@dataclass
class Stuck:
    """A share whose jobs all lack room, and the least that any of them asks for."""

    until: float
    version: int
    """Of the vacancies."""
    cpus: int
    memory: int


class _Chance(NamedTuple):
    """A lane's next, with one tier of slots and under a cap on memory."""

    preference: float
    order: Order
    number: int
    lane: Lane
    tier: Tier
    memory: int = ANY_MEMORY
    tries: int = _SIZES_TRIED_PER_LANE


_Turn = tuple[float, Standing, int, Share, list[_Chance] | None]


class Round:
    def __init__(self, matchmaker: Matchmaker, now: float) -> None:
        self._matchmaker, self._now = matchmaker, now
        self._vacancies, self._reservations = matchmaker.vacancies, matchmaker.reservations
        self._budget = _TRIES_PER_ROUND
        self._gangs_tried: dict[Share, set[int]] = {}
        self._most_memory: dict[object, int] = {}
        self._waits_for_more: set[Share] = set()
        self._freed: dict[object, set[tuple[int, int]]] = {}
        self.again_at = math.inf

    def offers(self) -> Iterator[Offer]:
        """The caller must take up each before asking for the next.

        A standing only worsens within a round, so one in the heap is at worst too good, and is
        checked when it comes up. A share's lanes are not looked at until then either.
        """
        now, live, has_room = self._now, self._matchmaker.live_lanes, self._vacancies.open
        best = -math.inf if self._matchmaker.classes.slots_have_ranks else 0.0
        turns: list[_Turn] = [
            (best, share.standing(now) if len(live) > 1 else (), number, share, None)
            for number, share in enumerate(live)
        ]
        shares, looked_at = len(turns), 0
        heapify(turns)
        self._reservations.given_up.clear()
        while turns and has_room:
            _, _, number, share, chances = heappop(turns)
            if chances is None:
                if looked_at >= _SHARES_ALWAYS_TRIED and self._is_still_stuck(share):
                    continue
                chances, looked_at = self._chances(share), looked_at + 1
                self._reservations.doubt(share)
            while chances and has_room and not self._must_rest(share):
                if turns and (place := (chances[0][0], share.standing(now))) > turns[0][:2]:
                    heappush(turns, (*place, number, share, chances))
                    break
                if not self._budget:
                    self.again_at = now
                    return
                with self._matchmaker.thrift.spending(share.owner, now):
                    offers = self._try(heappop(chances), chances)
                yield from offers
            else:
                self._reservations.drop_doubted(share)
                if has_room and shares > _SHARES_ALWAYS_TRIED:
                    self._note_stuck(share)
        if not self._reservations.given_up.isdisjoint(has_room):
            self.again_at = now  # A job that has had its chance may want what was kept.

    def _note_stuck(self, share: Share) -> None:
        lanes = self._matchmaker.live_lanes.get(share, ())
        if share not in self._waits_for_more and (least := [*filter(None, map(Lane.least, lanes))]):
            cpus, memory = map(min, zip(*least, strict=True))
            stuck = Stuck(self._now + _STUCK_FOR, self._vacancies.version, cpus, memory)
            self._matchmaker.stuck[share] = stuck

    def _is_still_stuck(self, share: Share) -> bool:
        stuck, vacancies = self._matchmaker.stuck.get(share), self._vacancies
        if not stuck or self._now >= stuck.until:
            return False
        if (key := (stuck.version, vacancies.version, vacancies.turn)) not in self._freed:
            frees = (pilot.free.amounts for pilot in vacancies.touched_since(stuck.version))
            self._freed[key] = {(free["cpus"], free["memory"]) for free in frees}
        if any(cpus >= stuck.cpus and memory >= stuck.memory for cpus, memory in self._freed[key]):
            return False
        stuck.version = vacancies.version
        return True

    def _again(self, share: Share, moment: float) -> None:
        """Something other than room keeps a job waiting, until then at the latest."""
        self._waits_for_more.add(share)
        self.again_at = min(self.again_at, moment)

    def _must_rest(self, share: Share) -> bool:
        if until := self._matchmaker.thrift.rests_until(share.owner, self._now):
            self._again(share, until)
        return bool(until)

    def _chances(self, share: Share) -> list[_Chance]:
        chances: list[_Chance] = []
        self._matchmaker.stuck.pop(share, None)
        for lane in list(self._matchmaker.live_lanes.get(share, ())):
            if (tiers := lane.jobs.tiers) is None:
                if self._must_rest(share):
                    continue
                with self._matchmaker.thrift.spending(share.owner, self._now):
                    tiers = self._matchmaker.classes.tiers(lane.jobs)
            if not tiers or not (head := lane.first()):
                self._matchmaker.set_aside(lane)
                continue
            for tier in tiers:
                if any(tier.open_classes()):
                    chances.append(_Chance(-tier.slot_rank, head[0], len(chances), lane, tier))
        heapify(chances)
        return chances

    def _try(self, chance: _Chance, chances: list[_Chance]) -> list[Offer]:
        """Put back the lane's next chance, if it has one."""
        preference, _, number, lane, tier, memory, tries = chance
        if not (head := lane.first(memory)):
            return []
        offers: list[Offer] | None = []
        if not chances or (preference, head[0]) <= chances[0][:2]:
            order, batch = head
            job = Job(batch.cluster, order[2], self._now)
            attempt = self._gang if batch.cluster.is_gang else self._single
            if (offers := attempt(job, batch, tier)) is None:
                self._again(batch.share, math.inf)
                return []
            if not offers and lane.first(memory) == head:
                memory, tries = self._less_memory(batch, tier), tries - 1
                if memory < 0 or not tries:
                    return []
        heappush(chances, _Chance(preference, head[0], number, lane, tier, memory, tries))
        return offers or []

    def _single(self, job: Job, batch: Batch, tier: Tier) -> list[Offer] | None:
        """None if what stops it stops its whole lane."""
        if self._matchmaker.obstacle(batch, batch.request) or batch.cluster.runs_its_most:
            return None
        self._budget -= 1
        if offer := self._matchmaker.placer.place(job, batch, tier):
            if self._matchmaker.precedence:
                offer = self._in_its_stead(offer) or offer
            self._reservations.drop(self._reservations.by_batch.get(offer.batch), for_another=True)
            return [offer]
        if not self._may_fit_later(batch) and not self._vacancies.has_host(job, batch):
            batch.lane.park(batch)
        return []

    def _in_its_stead(self, offer: Offer) -> Offer | None:
        """The same pilot for a job that has first call on its site, if that can start there now."""
        matchmaker, pilot = self._matchmaker, offer.pilot
        favourite = goes_before(matchmaker.precedence, offer.batch, pilot.state.site, self._now)
        other = favourite.batch if favourite else None
        if not other or other.cluster.runs_its_most or matchmaker.obstacle(other, other.request):
            return None
        slots = matchmaker.classes.slot_class[pilot.id]
        theirs, own = other.lane.jobs.verdict(slots), offer.batch.lane.jobs.verdict(slots)
        if not (theirs and own) or theirs[0] < own[0]:  # The slot's own rank still holds.
            return None
        job = Job(other.cluster, other.first() or 0, self._now)
        return matchmaker.placer.place_on(job, other, (slots, pilot))

    def _gang(self, job: Job, batch: Batch, _: Tier) -> list[Offer] | None:
        """The batch that has node 0 speaks for all."""
        matchmaker, now = self._matchmaker, self._now
        if job.proc:
            batch.lane.park(batch)
            return []
        tried = self._gangs_tried.setdefault(batch.share, set())
        gang = matchmaker.gang_of(batch, now)
        if batch.cluster.id in tried or len(tried) >= _GANGS_TRIED_PER_SHARE:
            return None
        if matchmaker.obstacle(batch, gang.total):
            return None
        if until := max(deferred_until(shape.job.at(now)) or 0 for shape in gang.shapes):
            self._again(batch.share, until)
            return None
        self._budget -= 1
        was_resting = now < gang.rests_until
        if offers := matchmaker.gatherer.place(gang, job, batch):
            self._reservations.drop(self._reservations.by_batch.get(batch))
            return offers
        if was_resting:
            self._again(batch.share, gang.rests_until)
        elif not (
            batch in self._reservations.by_batch
            or any(self._may_fit_later(shape.batch) for shape in gang.shapes)
            or batch.cluster.count in matchmaker.gatherer.room(gang, now).values()
        ):
            batch.lane.park(batch)
            return []
        tried.add(batch.cluster.id)
        return []

    def _may_fit_later(self, batch: Batch) -> bool:
        if volatile := self._vacancies.depends_on_time(batch):
            self._again(batch.share, self._now + _VOLATILE_INTERVAL)
        return volatile

    def _less_memory(self, batch: Batch, tier: Tier) -> int:
        """The most that a later job of the lane can ask for and hope to start where this cannot."""
        less = batch.request.memory - 1
        if less < 0 or not batch.lane.first(less):
            return -1
        rest = replace(batch.request, memory=0, disk=0)
        if (key := (rest, *tier.open_classes())) not in self._most_memory:
            pilots = (pilot for slots in tier.open_classes() for pilot in slots.open.values())
            free = (pilot.free.amounts["memory"] for pilot in pilots if pilot.free.holds(rest))
            self._most_memory[key] = max(free, default=-1)
        return min(less, self._most_memory[key])
