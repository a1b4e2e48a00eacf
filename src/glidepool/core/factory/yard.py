"""Packs waiting jobs, for one plan, into a site's queued pilots and into imaginary new ones."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

from glidepool.core.factory.backlog import Offer, how_many
from glidepool.core.factory.site import Site, Size
from glidepool.core.factory.turnover import Turnover
from glidepool.core.matching.slots import Pilot
from glidepool.model.state import Launch

_BERTHS_TOPPED_UP = 4
_PATIENCE, SLACK = 2.0, 60.0
QUICK = 300.0
"""The longest wait at which a site can be turned to when need arises."""
_MANY_PILOTS = 8
"""A narrow pilot takes a full one's place under `max_pilots`, so there must be many places."""
_SHORTEST_WAVE, _WAVES_FORESEEN = 20.0, 16


def tolerable(wait: float) -> float:
    """A queued pilot is counted on until it has waited this long, if a new one takes `wait`."""
    return _PATIENCE * wait + SLACK


class Wave(NamedTuple):
    """New pilots that could be queued together."""

    start: float
    pilots: int
    narrow: bool
    """They may be sent for fewer jobs than they could hold."""
    is_now: bool
    """If not, they must wait for room in the site's queue."""


class _Berth:
    """A pilot that has yet to join."""

    def __init__(self, launch: Launch | None, wait: float) -> None:
        self.launch, self.wait = launch, wait
        self.free: dict[str, int] | None = None
        self._cpus = self._gpus = 0
        self._part = 0.0
        """Of a full pilot, that its jobs take."""

    def might_hold(self, offer: Offer) -> bool:
        launch, request = self.launch, offer.request
        return not launch or (request.cpus <= launch.cpus and request.memory <= launch.memory)

    def fill(self, offer: Offer, jobs: int) -> int:
        """Return how many of the jobs it takes."""
        request, free = offer.request, self.free or self._capacity(offer)
        if taken := min(jobs, how_many(request, free)):
            self.free = free
            for name, amount in request.amounts():
                free[name] = free.get(name, 0) - taken * amount
            self._cpus += taken * request.cpus
            self._gpus += taken * dict(request.other).get("gpus", 0)
            per_pilot = how_many(request, offer.slot.amounts) or 1
            self._part += math.inf if offer.wants_full_size else taken / per_pilot
        return taken

    def made_to_measure(self, full: Size) -> Size:
        if not 0 < self._part < math.inf:
            return full
        memory = min(math.ceil(full.memory * self._part), full.memory)
        return Size(min(self._cpus, full.cpus), memory, min(self._gpus, full.gpus))

    def _capacity(self, offer: Offer) -> dict[str, int]:
        amounts = dict(offer.slot.amounts)
        if launch := self.launch:
            asked = {"cpus": launch.cpus, "memory": launch.memory, "gpus": launch.gpus}
            amounts |= {name: min(amounts[name], amount) for name, amount in asked.items()}
        return amounts


class Yard:
    """One site's berths. Each way of filling them returns how many of the jobs are left."""

    def __init__(self, site: Site, now: float) -> None:
        self.site, self.room, self.wait = site, site.room(now), site.expected_wait(now)
        self.empty = [_Berth(x, max(self.wait, now - x.requested)) for x in site.pending()]
        self.begun: list[_Berth] = []
        """Those with jobs, and a core to spare."""
        self._now, self._booked, self._booked_narrow = now, 0, 0
        self.wanted = set[int]()
        self.starved = False
        """Jobs that fit here found no place anywhere."""
        self._fresh: list[_Berth] = []
        self.has_pending = bool(self.empty)
        self.trusted = site.state.paused is None and not site.outage

    @cached_property
    def joined(self) -> list[Pilot]:
        return self.site.joined()

    @property
    def is_working(self) -> bool:
        """It runs pilots, or could be sent some."""
        in_use = self.joined or self.has_pending or self.room
        return self.trusted and bool(in_use) and not self.site.obstacle(self._now)

    @cached_property
    def turnover(self) -> Turnover:
        return Turnover(self.site, self._now)

    @property
    def likely_wait(self) -> float:
        """For choosing among sites: a place in a queue is not given up for a little."""
        return (self.wait - SLACK) / _PATIENCE if self.has_pending else self.wait

    @property
    def cores_to_come(self) -> int:
        queued = sum(berth.launch.cpus for berth in self.empty if berth.launch)
        return queued + self.room * self.site.settings.cpus

    def top_up(self, offer: Offer, jobs: int) -> int:
        for berth in self.begun:
            jobs -= berth.fill(offer, jobs) if jobs else 0
        # Only the latest are tried again, or packing would take quadratic time.
        self.begun = [berth for berth in self.begun if berth.free and berth.free["cpus"]][
            -_BERTHS_TOPPED_UP:
        ]
        return jobs

    def fill_queued(self, offer: Offer, jobs: int, longest_wait: float) -> int:
        jobs = self.top_up(offer, jobs)
        for berth in [berth for berth in self.empty if berth.wait <= longest_wait]:
            if not jobs:
                break
            if berth.might_hold(offer) and (taken := self._begin(berth, offer, jobs)):
                self.empty.remove(berth)
                jobs -= taken
        return jobs

    def fill_new(self, offer: Offer, jobs: int, width: int | None = None) -> int:
        """With a `width`, each pilot is sent for no more jobs than that."""
        while jobs and len(self._fresh) < self.room:
            self._fresh.append(berth := _Berth(None, self.wait))
            jobs -= (
                berth.fill(offer, min(jobs, width)) if width else self._begin(berth, offer, jobs)
            )
        self._booked = max(self._booked, len(self._fresh))
        return jobs

    def cpus_of_next(self) -> int:
        """Of a pilot that is on its way and has room, or 0."""
        berth = next(iter(self.empty or self.begun), None)
        return 0 if not berth else berth.launch.cpus if berth.launch else self.site.settings.cpus

    @cached_property
    def _allowed(self) -> int:
        """How many more pilots it may have in the end."""
        site = self.site
        live = sum(launch.ended is None for launch in site.unsettled())
        pilots = min(site.settings.max_pilots - live, site.affords(self._now)[0])
        return 0 if site.obstacle(self._now) else int(max(pilots, 0))

    @property
    def _suits_narrow(self) -> bool:
        settings = self.site.settings
        return settings.cpus > 1 and settings.max_pilots >= _MANY_PILOTS and self.wait < QUICK

    @property
    def spare_pilots(self) -> int:
        return max(self._allowed - self._booked, 0) + len(self.empty)

    def next_wave(self, may_be_narrow: bool) -> Wave | None:
        """Later waves are counted on only at a site whose queue has been seen to move."""
        site, is_now = self.site, self._booked < self.room
        if is_now:
            start, pilots = self.wait, self.room - self._booked
        elif site.overtaken and self.wait < tolerable(site.state.usual_wait or 0.0):
            waves, used = divmod(self._booked - self.room, site.settings.max_queued or 1)
            start = (waves + 2) * max(self.wait, _SHORTEST_WAVE)
            pilots = site.settings.max_queued - used if waves < _WAVES_FORESEEN else 0
        else:
            return None
        pilots = min(pilots, self._allowed - self._booked)
        narrow = may_be_narrow and self._suits_narrow
        return Wave(start, pilots, narrow, is_now) if pilots > 0 else None

    def book(self, wave: Wave, pilots: int) -> None:
        self._booked += pilots
        self._booked_narrow += pilots * wave.narrow

    def probe(self) -> None:
        if self.room and not self.has_pending and not self._fresh:
            self._fresh.append(_Berth(None, self.wait))

    def sizes(self) -> list[Size]:
        """Of the new pilots.

        Those that are small for want of jobs get at most half of each limit, in case more come.
        """
        if not self._fresh:
            return []
        site, full = self.site, self.site.full_size
        small = [launch for launch in site.live() if site.is_small(launch)]
        queued = sum(launch.started is None for launch in small)
        allowed = min(
            site.settings.max_pilots // 2 - len(small),
            site.settings.max_queued // 2 - queued + self._booked_narrow,
        )
        allowed = max(allowed, self._booked_narrow)
        sizes = [
            berth.made_to_measure(full) if site.settings.shrink else full for berth in self._fresh
        ]
        for place, size in enumerate(sizes):
            if site.is_small(size) and (allowed := allowed - 1) < 0:
                sizes[place] = full
        return sizes

    def _begin(self, berth: _Berth, offer: Offer, jobs: int) -> int:
        if taken := berth.fill(offer, jobs):
            self.begun.append(berth)
            if berth.launch:
                self.wanted.add(berth.launch.id)
        return taken

    @property
    def has_space(self) -> bool:
        return bool(self.empty or self.begun) or len(self._fresh) < self.room
