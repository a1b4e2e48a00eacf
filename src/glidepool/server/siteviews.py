"""Sites, their pilots and their jobs, as the API shows them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from glidepool.core.cluster import Cluster
from glidepool.core.engine import Engine
from glidepool.core.launches import core_seconds
from glidepool.core.site import Site
from glidepool.model import siteapi, sitereasons
from glidepool.model.api import Phase
from glidepool.model.state import JobState, Launch
from glidepool.store.jobfiles import JobFiles

_STATES: dict[type, Any] = {
    sitereasons.SiteRetired: "retired",
    sitereasons.SiteDown: "down",
    sitereasons.SiteCannotCall: "blocked",
    sitereasons.SiteLoginLost: "blocked",
    sitereasons.SiteUnreachable: "unreachable",
    sitereasons.SiteFailing: "failing",
}
_REASONS_SHOWN, _LINE_LENGTH = 20, 200


def site_view(site: Site, warning: str | None, now: float) -> siteapi.SiteInfo:
    settings, state, live, joined = site.settings, site.state, site.live(), site.joined()
    trouble = site.obstacle(now) or site.failing(now)
    return siteapi.SiteInfo(
        name=site.name,
        kind=settings.kind,
        state=_STATES[type(trouble)] if trouble else "ok",
        message=trouble.message if trouble else "",
        warnings=[warning] if warning else [],
        cpus=settings.cpus,
        memory_mib=settings.memory_mib,
        gpus=settings.gpus,
        walltime=float(settings.walltime),
        max_pilots=settings.max_pilots,
        max_queued=settings.max_queued,
        requested=site.wanted + len(site.pending()),
        queued=sum(launch.started is None for launch in live),
        running=sum(launch.started is not None for launch in live),
        registered=len(joined),
        busy=sum(bool(pilot.tenants) for pilot in joined),
        expected_wait=site.expected_wait(now),
        totals=_totals(site, now),
        failures=state.failures,
        downtimes=[
            siteapi.DowntimeInfo(start=d.start, end=d.end, comment=d.comment)
            for d in state.downtimes
            if d.end is None or d.end > now
        ],
        quarantined=site.quarantined(now),
    )


def _totals(site: Site, now: float) -> siteapi.SiteTotals:
    totals, launches = Counter(site.state.totals), site.launches.values()
    tenants = (tenant for pilot in site.joined() for tenant in pilot.tenants.values())
    running = sum(
        (now - (t.cluster.states[t.proc].started or now)) * t.placement.request.cpus
        for t in tenants
    )
    spent = totals["core_seconds"] + sum(core_seconds(launch, now) for launch in launches)
    used = totals["busy_core_seconds"] + sum(x.busy_core_seconds for x in launches) + running
    return siteapi.SiteTotals(
        submitted=int(totals["submitted"]),
        started=int(totals["started"]),
        registered=int(totals["registered"]),
        failed=int(totals["failed"]),
        preempted=int(totals["preempted"]),
        jobs=int(totals["jobs"]),
        restarts=int(totals["restarts"]),
        core_seconds=spent,
        wasted_core_seconds=max(spent - used, 0),
    )


def pilot_view(engine: Engine, launch: Launch) -> siteapi.SitePilot:
    pilot = engine.pilots.get(launch.id)
    view = siteapi.SitePilot(
        id=launch.id,
        site=launch.site,
        batch_id=launch.batch_id,
        phase=_phase(launch, leaving=bool(pilot and (pilot.leaving or pilot.state.draining))),
        reason=launch.reason,
        error=launch.error,
        log_fetched=launch.collected,
        node=launch.node,
        submitted=launch.requested,
        started=launch.started,
        registered=launch.registered,
        ended=launch.ended,
        running_jobs=len(pilot.tenants) if pilot else 0,
        finished_jobs=launch.jobs,
    )
    if machine := launch.machine:
        view["machine"] = {**machine.attributes, **machine.resources, "GPUs": len(machine.gpus)}
    return view


def _phase(launch: Launch, leaving: bool) -> siteapi.PilotPhase:
    if launch.ended is not None:
        return "ended"
    if leaving or launch.cancelled or launch.left:
        return "leaving"
    if launch.started:
        return "registered" if launch.registered else "started"
    return "queued" if launch.batch_id else "submitting"


class JobsBySite:
    def __init__(self, files: JobFiles) -> None:
        self._files = files
        self._phases: dict[str | None, Counter[Phase]] = {}
        self._restarts: Counter[str | None] = Counter()
        self._holds: dict[str | None, Counter[str]] = {}
        self._failures: dict[str | None, dict[str, Counter[str]]] = {}

    def add(self, cluster: Cluster, state: JobState, procs: Sequence[int]) -> None:
        site, count = None if state.phase == "idle" else state.site, len(procs)
        self._phases.setdefault(site, Counter())[state.phase] += count
        for lost, times in (state.lost_at or {}).items():
            self._restarts[lost] += times * count
        if state.phase == "held" and state.hold:
            self._holds.setdefault(site, Counter())[state.hold.reason] += count
        elif state.phase == "failed":
            _, tail = self._files.tail((cluster.id, procs[0], state.attempt), "stderr")
            last_line = tail.strip().rpartition(b"\n")[2][:_LINE_LENGTH].decode(errors="replace")
            endings = self._failures.setdefault(site, {})
            endings.setdefault(str(state.exit), Counter())[last_line] += count

    def rows(self) -> list[siteapi.SiteJobs]:
        sites = sorted(
            {*self._phases, *self._restarts}, key=lambda site: (site is None, site or "")
        )
        return [
            siteapi.SiteJobs(
                site=site,
                phases=self._phases.get(site, {}),
                restarts=self._restarts[site],
                failures=_most_common(_by_reason(self._failures.get(site, {}))),
                holds=_most_common(self._holds.get(site, Counter())),
            )
            for site in sites
        ]


def _by_reason(endings: dict[str, Counter[str]]) -> Counter[str]:
    """A last line that only one job wrote is no group, unless it is the only one."""
    reasons: Counter[str] = Counter()
    for ending, lines in endings.items():
        for line, count in lines.items():
            telling = line and (count > 1 or len(lines) == 1)
            reasons[f"{ending}: {line}" if telling else ending] += count
    return reasons


def _most_common(reasons: Counter[str]) -> dict[str, int]:
    shown = dict(reasons.most_common(_REASONS_SHOWN))
    rest = reasons.total() - sum(shown.values())
    return shown | ({"other reasons": rest} if rest else {})
