"""Keeps the right pilots on their way to each site. The server's workers carry out its wishes."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from glidepool.core.factory import backoff
from glidepool.core.factory.backlog import offer_of
from glidepool.core.factory.blackholes import BlackHoles
from glidepool.core.factory.budget import Account
from glidepool.core.factory.demand import Demand
from glidepool.core.factory.launches import Launches
from glidepool.core.factory.setback import pull_back
from glidepool.core.factory.site import Model, Site, Size
from glidepool.core.factory.yard import tolerable
from glidepool.core.fleet import Fleet
from glidepool.core.jobs.job import Job
from glidepool.core.jobs.ledger import Ledger
from glidepool.core.jobs.outgrowing import least_needed, time_to_ask_for
from glidepool.core.jobs.results import Failure, Result
from glidepool.core.matching.slots import Pilot
from glidepool.model.settings import MachinePolicy, Settings, SiteSettings
from glidepool.model.state import Downtime, Launch, Machine, SiteState
from glidepool.model.wording import length

_SOONEST, _LATEST = 0.5, 5.0
"""Between two plans: after a change, and while anything waits."""
_UNNEEDED_FOR = 5.0
"""A pilot keeps its place in the queue through the gap between two submits."""
_TIME_TO_RECONNECT = 5.0
_AT_THE_END = 600.0
"""How long after a pilot's time is up the news of its jobs may come."""
_NOT_OF_NODES = {
    *("max_pilots", "max_queued", "idle_exit", "advertise", "budget", "shrink"),
    *("poll_interval", "command_timeout", "start_timeout", "backoff"),
    *("accepted_users", "trusted_users", "mounts", "condor_config", "flock_after"),
}
_SINCE_FORMAT_1 = {"confinement": "auto", "machine_policy": MachinePolicy()}
"""These count only if set, so that an upgrade forgets nothing of a site."""


class Factory:
    def __init__(self, ledger: Ledger, fleet: Fleet) -> None:
        self._ledger, self._fleet, self._matchmaker = ledger, fleet, ledger.matchmaker
        self.launches = Launches(ledger, fleet)
        self._black_holes = BlackHoles(ledger, fleet)
        self.sites: dict[str, Site] = {}
        self.demand = Demand(self._matchmaker, self.sites)
        self._backlog = self.demand.backlog
        self._closing = False
        self.next_plan: float | None = None
        self._planned = 0.0
        self._unneeded: dict[int, float] = {}
        self._unconfigured: dict[str, SiteState] = {}
        self._accounts: dict[str, Account] = {}
        fleet.overseer = self

    def restore(
        self,
        states: Iterable[SiteState],
        launches: Iterable[Launch],
        settings: Settings,
        now: float,
    ) -> None:
        self._unconfigured = {state.name: state for state in states}
        self.configure(settings, now)
        for launch in launches:
            if site := self.sites.get(launch.site):
                site.launches[launch.id] = launch
            else:
                self._abandon(launch, now)
        for site in self.sites.values():
            for launch in pull_back(site, now):
                self.launches.save(site, launch)
        if self._fleet.pilots:  # They are about to call, and may have room.
            self._planned = now + _TIME_TO_RECONNECT

    def configure(self, settings: Settings, now: float) -> None:
        for name, site in self.sites.items():
            site.retired = name not in settings.sites
        for name, own in settings.sites.items():
            if name not in self.sites:
                state = self._unconfigured.pop(name, None) or SiteState(name)
                self.sites[name] = Site(own, state, self._fleet.pilots)
            site, shape = self.sites[name], _shape(own)
            site.configure(settings)
            site.account = self._account(site.family)
            site.account.configure(own.budget)
            if site.state.shape != shape:
                site.state.shape, site.state.sightings = shape, []
                self.forgive(site)
            self._model(site, now)
        self._link_shapes()
        self._backlog.start_over()
        self.next_plan = 0.0

    def _account(self, family: str) -> Account:
        name = f"{family}/"
        if name not in self._accounts:
            self._accounts[name] = Account(self._unconfigured.pop(name, SiteState(name)))
        return self._accounts[name]

    def _link_shapes(self) -> None:
        families: dict[str, list[Site]] = {}
        for site in self.sites.values():
            site.siblings = families.setdefault(site.family, [])
            site.siblings.append(site)

    # What its owner asks

    def down(self, site: Site, downtime: Downtime, now: float) -> None:
        unfinished = [old for old in site.state.downtimes if not old.end or old.end > now]
        site.state.downtimes = [*unfinished, downtime]
        self._changed(site)

    def up(self, site: Site, at: float) -> None:
        site.state.downtimes = [
            Downtime(d.start, at, d.comment) if d.start <= at and (not d.end or d.end > at) else d
            for d in site.state.downtimes
        ]
        self._changed(site)

    def unschedule(self, site: Site, now: float) -> None:
        site.state.downtimes = [d for d in site.state.downtimes if d.start <= now]
        self._changed(site)

    def forgive(self, site: Site) -> None:
        """Its owner has mended something, so try again at once."""
        state = site.state
        state.strikes, state.pauses, state.paused, state.quarantined = 0, 0, None, {}
        self.try_again(site)

    def try_again(self, site: Site) -> None:
        for shape in site.siblings:
            shape.state.login_error = shape.outage = None
            self._changed(shape)

    def close(self, now: float) -> None:
        """The pool is stopping, so no pilot that has yet to join is wanted."""
        self._closing = True
        for site in self.sites.values():
            site.wanted = 0
            for launch in site.live():
                self.launches.cancel(site, launch, now)

    def remove(self, site: Site, launch: Launch, now: float) -> None:
        if pilot := self._fleet.pilots.get(launch.id):
            self._fleet.drain(pilot, draining=True, evict=True)
        self.launches.cancel(site, launch, now)

    # What the fleet tells it

    def site_of(self, pilot: int) -> str | None:
        return next((name for name, site in self.sites.items() if pilot in site.launches), None)

    def adorn(self, site: str, pilot: int, machine: Machine) -> Machine:
        return self.sites[site].adorn(machine, self.sites[site].launches[pilot].token)

    def joined(self, pilot: Pilot, now: float) -> None:
        if found := self._launch_of(pilot):
            site, launch = found
            self.launches.joined(site, launch, pilot, now)
            site.remember(pilot, Size(launch.cpus, launch.memory, launch.gpus), now)
            self._model(site, now)
            self._black_holes.admit(site, pilot, now)
            if launch.trial and not launch.token:
                self._fleet.drain(pilot, draining=True)

    def judge(self, pilot: Pilot, job: Job, result: Result) -> Result:
        found = self._launch_of(pilot)
        result = self._black_holes.judge(found[0] if found else None, pilot, job, result)
        if found and job.state.placement:
            site, launch = found
            held = job.now - (job.state.started or job.now)
            launch.busy_core_seconds += held * job.state.placement.request.cpus
            if not result.is_loss or job.state.placement.checkpoint:
                request = job.state.placement.request
                site.account.add_useful(request.cpus, len(job.state.placement.gpus), held)
            launch.jobs += 1
            site.count("jobs")
            if result.is_loss and job.state.phase == "running":
                site.count("restarts")
            elif not result.is_loss:
                backoff.did_well(site, launch)
            self.launches.save(site, launch)
        return self._if_cut_off(pilot, job, result) if result.is_loss else result

    def _if_cut_off(self, pilot: Pilot, job: Job, result: Result) -> Result:
        """A job that a walltime ended, with nothing saved, is not sent to meet the same end."""
        state, now = job.state, job.now
        at_the_end = -2 <= now - pilot.whole.ends <= _AT_THE_END
        # Of a pilot that fell silent, nobody knows that the job ran until then.
        is_known = pilot.leaving or result.usage
        if not (at_the_end and is_known) or not state.placement or state.placement.checkpoint:
            return result
        ran = pilot.whole.ends - (state.started or now)
        matchmaker = self._matchmaker
        batch = matchmaker.batch_for(job, ())
        offers = (offer_of(matchmaker, s, job, batch) for s in self.sites.values() if not s.retired)
        slots = [*(o.slot for o in offers if o), *(p.whole for p in matchmaker.hosts(job, batch))]
        longest = max((slot.time_left(now) for slot in slots), default=0.0)
        if seconds := time_to_ask_for(ran, longest):
            return result._replace(needs_seconds=seconds)
        needs = least_needed(ran)
        if not pilot.state.site:  # Whoever started this pilot may start a longer one.
            return result._replace(needs_seconds=needs)
        cause = (
            f"A pilot's walltime cut it off after {length(ran)}, and no site's pilots can give it "
            f"the {length(needs)} or more that it needs. Raise a site's walltime, or have the job "
            "save its work with checkpoint_exit_code"
        )
        return Result(failure=Failure("walltime", cause), usage=result.usage, needs_seconds=needs)

    def keeps(self, pilot: Pilot) -> bool:
        """Whether an idle pilot should stay past its `idle_exit`, for work that is on its way."""
        awaited = pilot.id in self._matchmaker.reservations or pilot.id in self.demand.kept
        return awaited and not pilot.unavailable

    def left(self, pilot: Pilot, now: float) -> None:
        if found := self._launch_of(pilot):
            self.launches.left(*found, pilot, now)

    # Deciding

    def act_on_trials(self, now: float) -> None:
        for site in self._black_holes.convict(now):
            self.launches.save(site)

    def review(self, now: float) -> None:
        """Call after matching. Plans again if that is due."""
        if not self.sites:
            self.next_plan = None
            return
        self._backlog.add(batch for _, batch in self._matchmaker.new_batches)
        changes, soonest = self._ledger.changes, self._planned + _SOONEST
        if changes.records or changes.pilots or changes.sites or self._matchmaker.new_batches:
            self.next_plan = soonest
        if self.next_plan is not None:
            self.next_plan = max(self.next_plan, min(soonest, now + _TIME_TO_RECONNECT))
        if self.next_plan is not None and self.next_plan <= now:
            self._plan(now)

    def _plan(self, now: float) -> None:
        self._planned = now
        needs = self.demand.plan(now)
        unneeded, self._unneeded = self._unneeded, {}
        for name, site in list(self.sites.items()):
            self.launches.check_deadlines(site, now)
            shut = self._closing or site.retired or site.downtime(now)
            site.sizes = [] if shut or not needs[name].new else needs[name].new[: site.room(now)]
            site.wanted = len(site.sizes)
            if needs[name].starved:
                self._make_way(site, now)
            self._keep_within_limits(site, now)
            for launch in site.pending():
                since = unneeded.get(launch.id, now)
                if shut:
                    self.launches.cancel(site, launch, now)
                elif launch.id in needs[name].queued or launch.started:
                    continue
                elif now >= since + _UNNEEDED_FOR:
                    self.launches.give_up_waiting(site, launch, now)
                else:
                    self._unneeded[launch.id] = since
            if site.retired:
                self._retire(site)
        in_use = any(site.launches for site in self.sites.values())
        busy = in_use or self.demand.foresight.upcoming or self._matchmaker.has_waiting_jobs
        pauses = (site.state.paused[1] for site in self.sites.values() if site.state.paused)
        latest = now + (_LATEST if self.demand.settled else _SOONEST)
        self.next_plan = min([latest, *(t for t in pauses if t > now)]) if busy else None

    def _make_way(self, site: Site, now: float) -> None:
        """With jobs waiting and the site full, let small pilots go so that full ones can come.

        A site may be full below `max_pilots`, and then its queue stands still. All are drained,
        since nobody knows whose job will end first.
        """
        room, setting, _ = site.limit()
        overdue = now - tolerable(site.state.usual_wait or 0.0)
        is_full = (room <= 0 and setting == "max_pilots") or any(
            x.requested < overdue and not (x.started or site.is_small(x)) for x in site.pending()
        )
        if not is_full or site.obstacle(now) or site.affords(now)[0] < 1:
            return
        for pilot in site.joined():
            if site.is_small(site.launches[pilot.id]) and not pilot.state.draining:
                self._fleet.drain(pilot, draining=True)

    def _keep_within_limits(self, site: Site, now: float) -> None:
        """Only a limit or a budget that has been lowered can be passed."""
        queued = [launch for launch in site.pending() if not launch.started]
        if queued and not any(x.cancelled and x.ended is None for x in site.unsettled()):
            live, settings = [x for x in site.unsettled() if x.ended is None], site.settings
            over_queued = sum(x.started is None for x in live) - settings.max_queued
            excess = max(len(live) - settings.max_pilots, over_queued, -site.affords(now)[0], 0)
            for launch in queued[::-1][: int(excess)]:
                self.launches.cancel(site, launch, now)

    def _retire(self, site: Site) -> None:
        for pilot in site.joined():
            if not pilot.state.draining:
                self._fleet.drain(pilot, draining=True)
        if not site.launches:
            self._unconfigured[site.name] = self.sites.pop(site.name).state
            self._link_shapes()

    def _abandon(self, launch: Launch, now: float) -> None:
        """With its site's settings gone, all that can be done is to give it no more jobs."""
        launch.ended, launch.collected = now, True
        account = self._account(launch.site.partition("/")[0])
        account.settle(launch, now)
        self._ledger.changes.sites[account.state.name] = account.state
        self._ledger.changes.launches[launch.id] = launch
        if pilot := self._fleet.pilots.get(launch.id):
            self._fleet.drain(pilot, draining=True)
        else:
            self._ledger.changes.pilots[launch.id] = None

    def _model(self, site: Site, now: float) -> None:
        classes, pilots = self._matchmaker.classes, list(site.imagine())
        news = [classes.learn_from(pilot) for pilot in pilots]
        if any(news):
            self._matchmaker.forget_jobs()
            self._ledger.enqueue_all(now)
        self._backlog.sites_changed = now
        site.guess, *site.models = (Model(pilot, classes.class_like(pilot)) for pilot in pilots)

    def _launch_of(self, pilot: Pilot) -> tuple[Site, Launch] | None:
        site = self.sites.get(pilot.state.site or "")
        launch = site.launches.get(pilot.id) if site else None
        return (site, launch) if site and launch else None

    def _changed(self, site: Site) -> None:
        site.wanted = 0
        self.launches.save(site)


def _shape(settings: SiteSettings) -> str:
    fields = (name for name in settings.__struct_fields__ if name not in _NOT_OF_NODES)
    values = ((name, getattr(settings, name)) for name in fields)
    described = repr([pair for pair in values if pair not in _SINCE_FORMAT_1.items()])
    return hashlib.sha256(described.encode()).hexdigest()[:16]
