"""Shares one group of jobs among the sites that can be counted on for them.

Every way of starting a job has a cost in seconds: its wait, and a price for the pilot time that it
would waste. The cheapest are taken until no job is left. A slot that a running job will leave has
no price. Wide pilots have a high one, since their cores stand idle until their slowest job ends.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from heapq import heappop, heappush
from itertools import count
from typing import NamedTuple

from glidepool.core.factory.backlog import Offer
from glidepool.core.factory.runtimes import last_of
from glidepool.core.factory.yard import SLACK, Wave, Yard, tolerable

_THRIFT = 0.1
"""The seconds of waiting that are worth one of an unused core, for each of a job's cores."""
_TIE_BREAK = 0.02
"""The thrift that remains where jobs may not be kept waiting, so that less waste costs less."""
_TOP_UP_WITHIN = 3 * SLACK
_COST_STEP = 20.0
_FOR_EVER = 1e6


class Place(NamedTuple):
    yard: Yard
    offer: Offer
    per_pilot: int


class Patience(NamedTuple):
    leeway: float
    """A wait of up to this long costs nothing."""
    for_thrift: float
    """How much longer a job may wait in order to waste less."""


@dataclass
class _Order:
    """The jobs for a wave of new pilots."""

    wave: Wave
    pilots: int = 0
    jobs: int = 0


class _Option(NamedTuple):
    cost: float
    start: float
    full_size: int
    """Of two pilots that are alike, the better is the one that takes the place of a smaller."""
    serial: int
    place: Place
    width: int
    """Jobs to a pilot."""
    order: _Order | None
    """None for the pilots that are queued."""


class Dispersal:
    def __init__(self, places: list[Place], jobs: int, runtime: float, patience: Patience) -> None:
        self._places, self._runtime, self._patience = places, runtime, patience
        self._options: list[_Option] = []
        self._serial = count()
        self._orders: list[tuple[Place, _Order]] = []
        self.left, self.absorbed = jobs, 0
        self.given = Counter[Yard]()
        self.level = 0.0
        """The cost of the dearest start, which is about when the last job starts."""
        self.overflows = False
        """The sites have no room for all the jobs at once."""

    def hurry_first(self, places: list[Place], may_be_narrow: bool) -> None:
        """A cluster's first job shows whether it works, and how long the rest will take."""
        for place in sorted(places, key=self._cost_of_one):
            yard, offer, _ = place
            wave = self._next_wave(place) if may_be_narrow else None
            left = yard.fill_queued(offer, 1, tolerable(yard.wait))
            if not yard.fill_new(offer, left, 1 if wave and wave.narrow else None):
                yard.turnover.expect(yard.wait + self._runtime, offer.request, 1)
                self._give(yard, 1)
                return

    def share(self) -> None:
        for yard, offer, _ in self._places:
            if yard.begun and yard.wait <= max(_TOP_UP_WITHIN, self._patience.leeway):
                self._give(yard, self.left - yard.top_up(offer, self.left))
        for place in self._places if self.left else ():
            if cpus := place.yard.cpus_of_next():
                width = min(place.per_pilot, self.left, cpus // place.offer.request.cpus)
                self._offer(place, place.yard.likely_wait, max(width, 1), None)
            self._offer_wave(place)
        absorbed_to = -math.inf
        while self._options and self.left:
            option = heappop(self._options)
            self.level = max(self.level, option.cost)
            if option.cost > absorbed_to + _COST_STEP:
                self._absorb(absorbed_to := option.cost)
            if self.left:
                self._take(option)
        self.overflows = self.left > 0
        while self.left and self.level < _FOR_EVER:
            self.level = 1.5 * self.level + SLACK
            self._absorb(self.level)
        for (yard, offer, _), order in self._orders:
            if order.wave.is_now:
                width = math.ceil(order.jobs / order.pilots)
                yard.fill_new(offer, order.jobs, width if order.wave.narrow else None)

    def _take(self, option: _Option) -> None:
        place, width, order = option.place, option.width, option.order
        yard, offer, per_pilot = place
        if order:
            if not order.pilots:
                order.pilots = min(order.wave.pilots, math.ceil(self.left / width))
                yard.book(order.wave, order.pilots)
                self._orders.append((place, order))
                self._offer_wave(place)
            taken = min(self.left, order.pilots * width - order.jobs)
            order.jobs += taken
            if width < per_pilot:
                self._offer(place, option.start, min(2 * width, per_pilot), order)
        else:
            taken = self.left - yard.fill_queued(offer, self.left, tolerable(yard.wait))
        if taken:
            start = max(option.start, yard.wait)
            yard.turnover.expect(start + self._runtime, offer.request, taken)
            self._give(yard, taken)

    def _give(self, yard: Yard, jobs: int) -> None:
        self.given[yard] += jobs
        self.left -= jobs

    def _next_wave(self, place: Place) -> Wave | None:
        return place.yard.next_wave(self._patience.for_thrift > 0 and _may_shrink(place))

    def _offer_wave(self, place: Place) -> None:
        if self.left and (wave := self._next_wave(place)):
            width = 1 if wave.narrow else min(place.per_pilot, self.left)
            self._offer(place, wave.start, width, _Order(wave))

    def _offer(self, place: Place, start: float, width: int, order: _Order | None) -> None:
        (leeway, most), waste = self._patience, self._waste(place, width)
        cost = max(start, leeway) + min(_THRIFT * waste, most) + _TIE_BREAK * waste
        ties = start, place.yard.site.settings.cpus, next(self._serial)
        heappush(self._options, _Option(cost, *ties, place, width, order))

    def _cost_of_one(self, place: Place) -> tuple[float, int]:
        wait = place.yard.likely_wait + min(_TIE_BREAK * self._waste(place, 1), SLACK)
        return wait, place.yard.site.settings.cpus

    def _waste(self, place: Place, width: int) -> float:
        """The core-seconds that a pilot of so many jobs leaves unused, for each core they use."""
        life = last_of(width, self._runtime) + place.yard.site.settings.idle_exit
        used = width * place.offer.request.cpus
        held = used if _may_shrink(place) else place.offer.slot.amounts["cpus"]
        return life * held / used - self._runtime

    def _absorb(self, within: float) -> None:
        left = float(self.left)
        for yard, offer, _ in self._places:
            left = yard.turnover.absorb(offer.request, left, self._runtime, within)
        self.absorbed += self.left - math.ceil(left)
        self.left = math.ceil(left)


def _may_shrink(place: Place) -> bool:
    return place.yard.site.settings.shrink and not place.offer.wants_full_size
