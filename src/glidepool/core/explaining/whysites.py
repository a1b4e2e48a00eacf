"""Follows a waiting job through each site, and a running one through its gate."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from glidepool.core.explaining.mismatch import mismatches
from glidepool.core.explaining.obstacles import obstacles_to
from glidepool.core.factory.backlog import offer_of
from glidepool.core.factory.site import Site
from glidepool.core.jobs.job import Job
from glidepool.core.jobs.requests import UnusableRequest, request_of
from glidepool.core.matching.matchmaker import Matchmaker
from glidepool.core.matching.precedence import LONGEST_PUT_OFF, goes_before
from glidepool.core.matching.slots import Pilot
from glidepool.core.matching.waiting import Batch
from glidepool.model.reasons import Reason
from glidepool.model.reasons import sites as reasons
from glidepool.model.reasons.admission import Refusal
from glidepool.model.reasons.fit import Conflict
from glidepool.model.reasons.sites import SiteReason


def is_placeable(matchmaker: Matchmaker, sites: Iterable[Site], job: Job, batch: Batch) -> bool:
    offers = (offer_of(matchmaker, site, job, batch) for site in sites if not site.retired)
    return any(matchmaker.hosts(job, batch)) or any(offers)


def unplaceable(
    matchmaker: Matchmaker, pilots: Iterable[Pilot], sites: Iterable[Site], job: Job, jobs: str
) -> list[Reason]:
    """Why no pilot could run the job even if empty, nor any site's; nothing if one could."""
    batch = matchmaker.batch_for(job, ())
    if is_placeable(matchmaker, sites := list(sites), job, batch):
        return []
    candidates, misfits = list(pilots), []
    for site in (site for site in sites if not site.retired):
        misfits.append(reason := _why_unfit(matchmaker, site, job, batch))
        if isinstance(reason, reasons.SiteUnfit):
            candidates += _stand_ins(site, job.now)
    if misfits and not candidates:
        return [*misfits]
    found = mismatches(job, jobs, candidates, matchmaker.classes.resources)
    closed = {site for reason in found if isinstance(reason, Refusal) for site in reason.sites}
    if candidates and all(pilot.site in closed for pilot in candidates):  # The rest is repetition.
        found = [reason for reason in found if not isinstance(reason, Conflict)]
    return [*found, *(reason for reason in misfits if reason.site not in closed)]


def _stand_ins(site: Site, now: float) -> list[Pilot]:
    return [site.guess.pilot] if site.is_unexplored(now) else [m.pilot for m in site.models]


def misfit(matchmaker: Matchmaker, site: Site, job: Job, batch: Batch) -> SiteReason | None:
    """Why no pilot would ever be sent there for the job."""
    if offer_of(matchmaker, site, job, batch):
        return None
    return _why_unfit(matchmaker, site, job, batch)


def _why_unfit(matchmaker: Matchmaker, site: Site, job: Job, batch: Batch) -> SiteReason:
    if site.settings.gpus and not batch.elastic and "gpus" not in dict(batch.request.other):
        return reasons.SiteIsForGpus(site.name)
    resources = matchmaker.classes.resources
    try:
        found = [
            obstacles_to(job, request_of(job, resources, p.whole), p)
            for p in _stand_ins(site, job.now)
        ]
    except UnusableRequest as error:
        return reasons.SiteUnfit(site.name, [job.name(error.key)])
    clauses = [str(obstacle) for obstacle in min(found, key=len)]
    return reasons.SiteUnfit(site.name, clauses, has_gate=site.settings.kind == "gate")


def at_site(matchmaker: Matchmaker, site: Site, job: Job, batch: Batch) -> list[SiteReason]:
    now = job.now
    if reason := misfit(matchmaker, site, job, batch) or site.obstacle(now):
        return [reason]
    found = [failing] if (failing := site.failing(now)) else []
    until = job.state.since + LONGEST_PUT_OFF
    if favourite := goes_before(matchmaker.precedence, batch, site.name, now):
        cluster = favourite.batch.cluster.id
        if favourite.needs_the_site:
            return [reasons.SiteLeftToOthers(site.name, cluster, until)]
        found.append(reasons.SiteServesWiderFirst(site.name, cluster, until))
    pending = site.pending()
    if queued := [launch for launch in pending if launch.batch_id and not launch.started]:
        offer = offer_of(matchmaker, site, job, batch)
        waited, probing = now - queued[0].requested, bool(offer and not offer.sure)
        found.append(reasons.SiteQueued(site.name, len(queued), waited, queued[0].reason, probing))
    if coming := len(pending) - len(queued) + site.wanted:
        found.append(reasons.SiteStarting(site.name, coming))
    if over_budget := site.affords(now)[1]:
        found.append(over_budget)
    room, setting, limit = site.limit()
    if room <= 0:
        found.append(reasons.SiteFull(site.name, setting, limit))
    elif job.cluster.id in matchmaker.left_to_wait and not over_budget:
        found.append(reasons.SiteSpared(site.name, until))
    return found or [reasons.SiteNotNeeded(site.name)]


def through_gate(sites: Iterable[Site], pilot: int) -> Iterator[SiteReason]:
    """A gate that is away explains a pilot that is out of touch, since it may be the relay."""
    for site in sites:
        if site.settings.kind == "gate" and (launch := site.launches.get(pilot)):
            if launch.batch_id:
                yield reasons.ThroughGate(site.name, launch.batch_id)
            if site.outage:
                yield reasons.SiteUnreachable(site.name, site.outage.error, site.outage.retry_at)
