"""Decides how long each group of jobs can afford to wait, and guards against guessing wrong."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from glidepool.core.factory.backlog import Group
from glidepool.core.factory.dispersal import Dispersal, Patience, Place
from glidepool.core.factory.outlook import Outlook, is_urgent
from glidepool.core.factory.runtimes import runtime_of
from glidepool.core.factory.yard import QUICK, Yard
from glidepool.core.jobs.cluster import Cluster
from glidepool.core.matching.precedence import LONGEST_PUT_OFF
from glidepool.core.matching.slots import RUNTIME_MARGIN

_SAFETY = 0.4
"""Jobs are short of room if quick sites could not take this part of them at once."""
_OVERDUE, _HEDGE_WITHIN = 240.0, 3.0
"""Jobs this late get pilots at slow sites too, lest the wait be so many times longer."""


class _Hedge(NamedTuple):
    place: Place
    jobs: int
    """That the site's queued pilots are kept for."""
    new: int = 0
    """How many of them are worth new pilots too."""


class Planner:
    def __init__(self, yards: Mapping[str, Yard], outlook: Outlook, now: float) -> None:
        self._yards, self._outlook, self._now = yards, outlook, now
        self._hedges: list[_Hedge] = []
        self.left_to_wait = set[int]()
        """The clusters with jobs that it leaves to wait for slots, since they have the time."""

    def place(self, group: Group) -> None:
        cluster, jobs = group.first.cluster, group.jobs
        runtime = runtime_of(cluster, group.first.request, self._now)
        anywhere, ceded = self._places(group, cluster), self._outlook.ceded_by(group)
        places = [place for place in anywhere if place.yard.site.name not in ceded] or anywhere
        sure = _sure(places)
        # A wrong guess is soon made good at a quick site, and never at a slow or a full one.
        spare = sum(p.per_pilot * p.yard.spare_pilots for p in sure if p.yard.wait <= QUICK)
        is_tight = spare < _SAFETY * jobs
        patience = self._patience(group)
        dispersal = Dispersal(sure, jobs, runtime, patience)
        if not cluster.tally.placed:
            dispersal.hurry_first(_sure(anywhere), may_be_narrow=not is_tight)
        dispersal.share()
        if patience.leeway and dispersal.absorbed:
            self.left_to_wait.update(each.id for each in group.clusters)
        overdue = dispersal.level - patience.leeway if is_tight else 0.0
        for place in places:
            yard = place.yard
            others = jobs - dispersal.given[yard]
            if not (place.offer.sure and yard.trusted):
                self._hedges.append(_Hedge(place, others - dispersal.absorbed))
                if dispersal.overflows or overdue > _OVERDUE:
                    yard.probe()
            elif overdue > _OVERDUE:
                yard.starved |= jobs >= place.per_pilot and overdue > runtime
                in_time = QUICK < yard.wait <= _HEDGE_WITHIN * (dispersal.level + runtime)
                self._hedges.append(_Hedge(place, others, others // 2 if in_time else 0))
            elif yard.empty and yard.empty[0].wait > dispersal.level:
                self._hedges.append(_Hedge(place, others - dispersal.absorbed))

    def hedge(self) -> None:
        """A pilot that is not counted on costs nothing while it is queued, and may start first."""
        for (yard, offer, _), jobs, new in self._hedges:
            queued = jobs - yard.fill_queued(offer, jobs, math.inf)
            yard.fill_new(offer, max(new - queued, 0))

    def _places(self, group: Group, cluster: Cluster) -> list[Place]:
        places = [Place(self._yards[fit.site], fit.offer, fit.per_pilot) for fit in group.fits]
        needed = (cluster.usual_runtime or 0) * RUNTIME_MARGIN
        return [place for place in places if place.offer.slot.lifetime >= needed] or places

    def _patience(self, group: Group) -> Patience:
        """Until something is known of a user's jobs, those that may end last wait for nothing."""
        batch, cluster, slack = group.first, group.first.cluster, self._outlook.slack_of(group)
        is_informed = cluster.usual_runtime or self._outlook.is_running(cluster.owner)
        if is_urgent(batch) or not (slack or is_informed):
            return Patience(0.0, 0.0)
        most = max(batch.state.since + LONGEST_PUT_OFF - self._now, 0.0)
        return Patience(min(slack, most), most)


def _sure(places: list[Place]) -> list[Place]:
    return [place for place in places if place.offer.sure and place.yard.trusted]
