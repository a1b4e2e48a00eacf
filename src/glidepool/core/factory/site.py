"""One site: its settings, its pilots, and what has been learned of it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Set
from itertools import cycle
from typing import NamedTuple

from msgspec.structs import replace

from glidepool.core.factory.budget import Account
from glidepool.core.matching.admission import admit
from glidepool.core.matching.classes import SlotClass
from glidepool.core.matching.slots import Pilot, shared_paths_pattern
from glidepool.model.reasons import sites as reasons
from glidepool.model.reasons.sites import SiteReason
from glidepool.model.settings import Settings, SiteSettings
from glidepool.model.state import Downtime, Launch, Machine, PilotState, Sighting, SiteState
from glidepool.pilot.protocol import leaving_margin

_USUAL_NODE: dict[str, bool | int | float | str] = {
    "Arch": "X86_64",
    "OpSys": "LINUX",
    "HasFileTransfer": True,
    "HasJobTransferPlugins": True,
    "HasSelfCheckpointTransfers": True,
    "HasFileTransferPluginMethods": "http,https,dav,davs,s3",
    "FileSystemDomain": "",
}
_PLENTY_OF_DISK = 2**40
_SIGHTINGS_KEPT, _SIGHTING_LIFE = 8, 7 * 86400.0
_NEWS_AFTER = 86400.0
"""Sites upgrade their nodes, so after this long a job that did not fit earns another probe."""
_OF_ONE_NODE = (
    *("machine", "uiddomain", "utsname", "filesystemdomain", "detected"),
    *("glidein_node", "glidein_address"),
)
_OF_ONE_GPU = ("Id", "DeviceUuid", "DevicePciBusId")


class Model(NamedTuple):
    """An imaginary pilot of the site's, for the matchmaker to try jobs on."""

    pilot: Pilot
    slots: SlotClass


class Outage(NamedTuple):
    error: str
    retry_at: float


class Size(NamedTuple):
    cpus: int
    memory: int
    gpus: int


class Site:
    """One shape of a site's pilots. Its queue moves at its own pace, and may fail on its own.

    A site with several shapes is several of these, named `SITE/SHAPE`, which share its limits and
    its account.
    """

    def __init__(
        self, settings: SiteSettings, state: SiteState, pilots: Mapping[int, Pilot]
    ) -> None:
        self.name, self.settings, self.state = state.name, settings, state
        self.family, _, self.shape = state.name.partition("/")
        self.siblings = [self]
        self.account: Account
        self._pilots = pilots
        self._owner: str | None = None
        self.launches: dict[int, Launch] = {}
        """Those that are not yet collected, oldest first."""
        self.models: list[Model] = []
        self.guess: Model
        self.retired = self.cannot_call = False
        self.surveyed = False
        """Its queue has been read, and no call has failed since."""
        self.missed: dict[int, float] = {}
        """Since when each unconfirmed pilot has been missing from it, on the steady clock."""
        self.outage: Outage | None = None
        self.failed_calls = 0
        """Since its worker last did all that was wanted."""
        self.wanted = 0
        """How many more pilots to submit."""
        self.sizes: list[Size] = []
        """Theirs, in order."""
        self.kept: Set[int] = frozenset()
        """The pilots, of any site, that wait for the rest of a gang's or for a workflow."""
        self.overtaken = 0.0
        """When the last pilot to have started was requested."""

    def configure(self, everything: Settings) -> None:
        self.settings, self._owner = everything.sites[self.name], everything.owner
        self.retired, self.cannot_call = False, everything.cannot_call(self.name)

    # Its pilots

    def live(self) -> list[Launch]:
        return [launch for launch in self.launches.values() if launch.ended is None]

    @property
    def full_size(self) -> Size:
        return Size(self.settings.cpus, self.settings.memory_mib, self.settings.gpus)

    def is_small(self, pilot: Size | Launch) -> bool:
        """Whether one of full size would hold at least twice as much."""
        parts = zip((pilot.cpus, pilot.memory, pilot.gpus), self.full_size, strict=True)
        return all(2 * part <= whole for part, whole in parts)

    def unsettled(self) -> list[Launch]:
        """Of every shape."""
        return [launch for shape in self.siblings for launch in shape.launches.values()]

    def pending(self) -> list[Launch]:
        """Those that are yet to join, and will take jobs when they do."""
        return [x for x in self.live() if not (x.registered or x.cancelled or x.trial)]

    def joined(self) -> list[Pilot]:
        return [self._pilots[id] for id in self.launches if id in self._pilots]

    def limit(self) -> tuple[int, str, int]:
        """How many more pilots it may have, and the setting that says so, with its value."""
        live, settings = [x for x in self.unsettled() if x.ended is None], self.settings
        queued = sum(launch.started is None for launch in live)
        # Pilots that found nothing to do are a sign that more would find nothing either.
        idle = (p.id for p in self.joined() if not p.tenants and p.id not in self.kept)
        unused = sum(not self.launches[id].jobs for id in idle)
        return min(
            (settings.max_pilots - len(live), "max_pilots", settings.max_pilots),
            (settings.max_queued - queued - unused, "max_queued", settings.max_queued),
        )

    def room(self, now: float) -> int:
        return 0 if self.obstacle(now) else int(max(min(self.limit()[0], self.affords(now)[0]), 0))

    def affords(self, now: float) -> tuple[float, reasons.SiteOverBudget | None]:
        return self.account.affords(self.name, self.settings, self.unsettled(), now)

    def expected_wait(self, now: float) -> float:
        """For a pilot sent now. A queue that has not moved for a while is unlikely to move soon."""
        in_line = (now - x.requested for x in self.pending() if x.requested >= self.overtaken)
        return max(self.state.usual_wait or 0.0, next(in_line, 0.0))

    # What keeps pilots away

    def downtime(self, now: float) -> Downtime | None:
        current = (d for d in self.state.downtimes if d.start <= now and (not d.end or now < d.end))
        return max(current, key=lambda downtime: downtime.end or float("inf"), default=None)

    def obstacle(self, now: float) -> SiteReason | None:
        state = self.state
        if self.retired:
            return reasons.SiteRetired(self.name)
        if down := self.downtime(now):
            return reasons.SiteDown(self.name, down.start, down.end, down.comment)
        if self.cannot_call:
            return reasons.SiteCannotCall(self.name)
        if state.login_error:
            return reasons.SiteLoginLost(self.name, state.login_error)
        if self.outage:
            return reasons.SiteUnreachable(self.name, self.outage.error, self.outage.retry_at)
        return self.failing(now) if state.paused and now < state.paused[1] else None

    def obstacle_to_trial(self, now: float) -> SiteReason | None:
        if self.retired:
            return reasons.SiteRetired(self.name)
        if self.cannot_call:
            return reasons.SiteCannotCall(self.name)
        live, settings = [x for x in self.unsettled() if x.ended is None], self.settings
        if len(live) >= settings.max_pilots:
            return reasons.SiteFull(self.name, "max_pilots", settings.max_pilots)
        if sum(launch.started is None for launch in live) >= settings.max_queued:
            return reasons.SiteFull(self.name, "max_queued", settings.max_queued)
        return self.affords(now)[1]

    def failing(self, now: float) -> SiteReason | None:
        state = self.state
        if not state.paused:
            return None
        until = state.paused[1] if now < state.paused[1] else None
        return reasons.SiteFailing(self.name, state.strikes, state.last_error, until)

    def quarantined(self, now: float) -> dict[str, str]:
        return {node: q.cause for node, q in self.state.quarantined.items() if now < q.until}

    def count(self, total: str, amount: float = 1) -> None:
        self.state.totals[total] = self.state.totals.get(total, 0) + amount

    # What its pilots are like

    def adorn(self, machine: Machine, trial: str = "") -> Machine:
        """Add what the settings say of its pilots to what one says of itself."""
        settings, policy = self.settings, self.settings.machine_policy
        attributes = {
            **machine.attributes,
            "GLIDEIN_Site": self.family,
            "GLIDEIN_GridType": settings.kind,
            "GLIDEIN_Max_Walltime": int(settings.walltime),
            "GLIDEIN_Max_Cpus": settings.cpus * settings.max_pilots,
            **settings.attrs,
        }
        attributes["SharedPathsPattern"] = shared_paths_pattern(settings.shared_paths)
        attributes |= {"GLIDEIN_Shape": self.shape} if self.shape else {}
        attributes |= {"GLIDEIN_Trial": trial} if trial else {}
        conditions = [
            policy.expressions.get("Start"),
            settings.start,
            # Or a job that needs no GPU would keep a GPU pilot alive.
            settings.gpus and "TARGET.RequestGPUs > 0",
            trial and "TARGET.GLIDEIN_Trial =?= MY.GLIDEIN_Trial",
        ]
        start = " && ".join(f"({condition})" for condition in conditions if condition)
        expressions = machine.expressions | policy.expressions | ({"Start": start} if start else {})
        return Machine(attributes, expressions, machine.resources | policy.resources, machine.gpus)

    def remember(self, pilot: Pilot, asked: Size, now: float) -> None:
        """As a pilot of full size that is no trial would have been."""
        said, full = pilot.state.machine, self.full_size
        attributes = {k: v for k, v in said.attributes.items() if k != "GLIDEIN_Trial"}
        resources, gpus = said.resources, said.gpus
        if asked != full:
            resources = resources | {"Cpus": full.cpus, "Memory": full.memory}
            gpus = [{**gpu, "Id": n} for n, gpu in zip(range(full.gpus), cycle(gpus), strict=False)]
        machine = self.adorn(Machine(attributes, {}, resources, gpus))
        kind = _kind_of(machine)
        lifetime = min(pilot.whole.lifetime, self.settings.walltime)
        others = [
            seen
            for seen in self.state.sightings
            if _kind_of(seen.machine) != kind and now < seen.at + _SIGHTING_LIFE
        ]
        self.state.sightings = [Sighting(now, machine, float(lifetime)), *others][:_SIGHTINGS_KEPT]

    def is_unexplored(self, now: float) -> bool:
        return not self.state.sightings or now > self.state.sightings[0].at + _NEWS_AFTER

    def imagine(self) -> Iterator[Pilot]:
        """A guess that claims nothing about the node, then a pilot for each kind of node seen.

        Until one has been seen, nodes are taken to be the usual x86 Linux ones.
        """
        settings = self.settings
        disk = settings.disk * 1024 if settings.disk else _PLENTY_OF_DISK
        resources = {"Cpus": settings.cpus, "Memory": settings.memory_mib, "Disk": disk}
        gpus: list[dict[str, bool | int | float | str]] = [{"Id": n} for n in range(settings.gpus)]
        usual = Machine(_USUAL_NODE, {}, resources, gpus)
        assumed = Sighting(0.0, usual, settings.walltime - leaving_margin(settings.walltime))
        sightings = self.state.sightings
        # One with no name stands for the site's other nodes, for a job that shuns those seen.
        known = [*sightings, *map(_nameless, sightings)] or [assumed]
        for number, seen in enumerate([assumed, *known]):
            pilot = Pilot(PilotState(0, self.adorn(seen.machine), 0.0, 0.0, site=self.name))
            pilot.name, pilot.is_guess = f"site {self.name}", number == 0
            # A job that only just fitted the last pilot would not fit the next.
            pilot.whole.lifetime = seen.lifetime - (5 if seen.at else 0)
            if self._owner is not None:
                hopeful = not seen.at and settings.confinement != "none"
                admit(pilot, settings, self._owner, hopeful=hopeful)
            yield pilot


def _nameless(seen: Sighting) -> Sighting:
    names = dict.fromkeys(("Machine", "GLIDEIN_Node", "UtsnameNodename"), "")
    return replace(seen, machine=replace(seen.machine, attributes=seen.machine.attributes | names))


def _kind_of(machine: Machine) -> object:
    attributes = {
        k: v for k, v in machine.attributes.items() if not k.lower().startswith(_OF_ONE_NODE)
    }
    gpus = [{k: v for k, v in gpu.items() if k not in _OF_ONE_GPU} for gpu in machine.gpus]
    return attributes, machine.resources | {"Disk": 0}, gpus
