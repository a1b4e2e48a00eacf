"""Packs waiting jobs, for one plan, into a site's queued pilots and into imaginary new ones."""

from __future__ import annotations

from glidepool.core.backlog import Offer, how_many
from glidepool.core.site import Site
from glidepool.core.turnover import Turnover
from glidepool.model.state import Launch

_BERTHS_TOPPED_UP = 4


class _Berth:
    """A pilot that has yet to join."""

    def __init__(self, launch: Launch | None, wait: float) -> None:
        self.launch, self.wait = launch, wait
        self.free: dict[str, int] | None = None

    def fill(self, offer: Offer, jobs: int) -> int:
        """Return how many of the jobs it takes."""
        free = self.free or dict(offer.slot.amounts)
        if taken := min(jobs, how_many(offer.request, free)):
            self.free = free
            for name, amount in offer.request.amounts():
                free[name] = free.get(name, 0) - taken * amount
        return taken


class Yard:
    """One site's berths. Each way of filling them returns how many of the jobs are left."""

    def __init__(self, site: Site, now: float) -> None:
        self.site, self.room, self.wait = site, site.room(now), site.expected_wait(now)
        self.empty = [_Berth(x, max(self.wait, now - x.requested)) for x in site.pending()]
        self.begun: list[_Berth] = []
        """Those with jobs, and a core to spare."""
        self.turnover = Turnover(site, now)
        self.new, self.wanted = 0, set[int]()
        self.has_pending = bool(self.empty)
        self.trusted = site.state.paused is None and not site.outage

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
            self.empty.remove(berth)
            jobs = self._begin(berth, offer, jobs)
        return jobs

    def fill_new(self, offer: Offer, jobs: int) -> int:
        while jobs and self.new < self.room:
            self.new += 1
            jobs = self._begin(_Berth(None, self.wait), offer, jobs)
        return jobs

    def probe(self) -> None:
        if self.room and not self.has_pending:
            self.new = max(self.new, 1)

    def _begin(self, berth: _Berth, offer: Offer, jobs: int) -> int:
        self.begun.append(berth)
        if berth.launch:
            self.wanted.add(berth.launch.id)
        return jobs - berth.fill(offer, jobs)

    @property
    def has_space(self) -> bool:
        return bool(self.empty or self.begun) or self.new < self.room
