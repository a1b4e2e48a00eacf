"""A pilot as a partitionable slot: what it has, and what is free."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping
from heapq import heappop, heappush
from posixpath import normpath
from typing import NamedTuple

from glidepool.classad import Ad, Expr, Value, is_true, lookup, parse_value
from glidepool.core.jobs.cluster import Cluster
from glidepool.core.jobs.common import common
from glidepool.core.jobs.job import Job
from glidepool.core.jobs.requests import STANDARD, saves_its_work
from glidepool.core.matching import slotlisting
from glidepool.model.state import PilotState, Placement, Request
from glidepool.model.version import CONDOR_VERSION

JobId = tuple[int, int]


def shared_paths_pattern(directories: Iterable[str]) -> str:
    """A regular expression for the paths in them."""
    roots = (re.sub(r"[][\\^$.|?*+(){}]", r"\\\g<0>", normpath(d).rstrip("/")) for d in directories)
    return "|".join(f"^{root}(/|$)" for root in roots) or "^$"


RUNTIME_MARGIN, _LAST_PART = 1.25, 0.05
_LONG_JOB = 3 * 3600.0
_DEFAULTS: dict[str, Value | Expr] = {
    "MyType": "Machine",
    "TargetType": "Job",
    "SlotWeight": parse_value("Cpus"),
    "CondorVersion": CONDOR_VERSION,
    "GLIDEIN_Site": "local",
    "HasJobDeferral": True,
    "SharedPathsPattern": shared_paths_pattern(()),
    "Start": True,
    "Rank": 0.0,
}


class Tenant(NamedTuple):
    cluster: Cluster
    proc: int
    placement: Placement
    turn: int
    """How many jobs the matchmaker had placed before this one."""


class SlotAd:
    """A pilot's ad, with some amount of its resources on offer."""

    __slots__ = ("amounts", "ends", "fixed", "gpus", "lifetime")

    def __init__(self, fixed: Ad, amounts: dict[str, int], gpus: dict[str, Ad]) -> None:
        self.fixed, self.amounts, self.gpus = fixed, amounts, gpus
        self.ends = self.lifetime = math.inf

    def copy(self) -> SlotAd:
        slot = SlotAd(self.fixed, dict(self.amounts), dict(self.gpus))
        slot.ends, slot.lifetime = self.ends, self.lifetime
        return slot

    def time_left(self, now: float) -> float:
        """A pilot that has yet to start has its whole lifetime."""
        return min(self.ends - now, self.lifetime)

    def get(self, key: str) -> Value | Expr | None:
        if key in self.amounts:
            return self.amounts[key]
        return list(self.gpus.values()) if key == "availablegpus" else self.fixed.get(key)

    def holds(self, request: Request) -> bool:
        amounts = self.amounts
        return (
            request.cpus <= amounts["cpus"]
            and request.memory <= amounts["memory"]
            and request.disk <= amounts["disk"]
            and not (request.other and self.shortfall(request))
        )

    def take(self, placement: Placement) -> None:
        for name, amount in placement.request.amounts():
            self.amounts[name] -= amount
        for gpu in placement.gpus:
            del self.gpus[gpu]

    def shortfall(self, request: Request) -> list[str]:
        return [name for name, amount in request.amounts() if amount > self.amounts.get(name, 0)]

    def gpus_for(self, job: Job, request: Request) -> tuple[str, ...] | None:
        """The GPUs that the job would get; None if too few meet its `require_gpus`."""
        wanted = dict(request.other).get("gpus", 0)
        if not wanted:
            return ()
        condition = job.get("requiregpus")
        suitable = [
            name
            for name, gpu in self.gpus.items()
            if not isinstance(condition, Expr) or is_true(condition.evaluate(gpu, job, job.now))
        ]
        return tuple(suitable[:wanted]) if len(suitable) >= wanted else None


class Pilot:
    def __init__(self, state: PilotState) -> None:
        machine = state.machine
        self.state, self.id = state, state.id
        self.host = str(machine.attributes.get("Machine", "unknown"))
        self.name = f"slot{self.id}@{self.host}"
        self.resource_names = {name.lower(): name for name in machine.resources} | STANDARD
        amounts = dict.fromkeys(STANDARD, 0)
        amounts |= {name.lower(): amount for name, amount in machine.resources.items()}
        amounts["gpus"] = len(machine.gpus)
        gpus = {str(gpu["Id"]): Ad(gpu) for gpu in machine.gpus}
        self.ad = self._fixed_ad(amounts)
        self.whole = SlotAd(self.ad, amounts, gpus)
        if state.ends is not None:
            self.whole.ends, self.whole.lifetime = state.ends, state.ends - state.joined
        self.free = self.whole.copy()
        self.site = (state.site or "").partition("/")[0] or str(self.ad["GLIDEIN_Site"])
        self.node = str(machine.attributes.get("GLIDEIN_Node") or self.host)
        self.is_guess = False
        """It stands for a site's pilots, and lacks what only a node can tell."""
        self.tenants: dict[JobId, Tenant] = {}
        self.moves = 0
        """Goes up whenever a tenant comes or goes."""
        self.pulse = slotlisting.Pulse()
        self._spare_slots: list[int] = []
        self._provisioned: dict[JobId, dict[str, int]] = {}

        self.connected = False
        self.leaving = False
        self.rest: str | None = None
        """Why it takes no jobs for the moment."""

    def _fixed_ad(self, amounts: Mapping[str, int]) -> Ad:
        machine = self.state.machine
        ad = Ad(_DEFAULTS)
        ad["SlotID"] = self.id
        ad.update(machine.attributes)
        for key, amount in amounts.items():
            ad[f"Total{self.resource_names[key]}"] = amount
            ad[f"TotalSlot{self.resource_names[key]}"] = amount
        if self.state.ends is not None:
            ad["GLIDEIN_ToDie"] = int(self.state.ends)
        for name, value in machine.gpus[0].items() if machine.gpus else ():
            if name != "Id" and all(gpu.get(name) == value for gpu in machine.gpus):
                ad[f"GPUs_{name}"] = ad[f"CUDA{name}"] = value
        ad.update({name: parse_value(source) for name, source in machine.expressions.items()})
        if ad.get("dedicatedscheduler") is not None:  # Even if it comes to undefined.
            ad["HasDedicatedScheduler"] = True
        ad.update({"Name": self.name, "Requirements": parse_value("Start")})
        return ad

    @property
    def unavailable(self) -> str | None:
        """Why it takes no jobs, however much it has free."""
        if not self.connected:
            return "is out of touch"
        if self.leaving or self.state.draining:
            return "is leaving" if self.leaving else "is draining"
        return self.rest

    @property
    def starts(self) -> int:
        return (self.moves + len(self.tenants)) // 2

    def is_too_late_for(self, job: Job) -> bool:
        """A guess from the job's siblings. It never keeps a job off a pilot in its first half.

        A site can send another pilot, so its old ones are not risked on a whole cluster of jobs
        while the first of them have yet to show how long they take.
        """
        slot, cluster = self.whole, job.cluster
        if slot.ends == math.inf:
            return False
        guess = slot.lifetime * _LAST_PART
        if not saves_its_work(job):
            if (usual := cluster.usual_runtime) is not None:
                guess = usual * RUNTIME_MARGIN
            elif self.state.site and cluster.tally.placed and not cluster.is_gang:
                guess = max(guess, _LONG_JOB)
        return slot.ends - job.now < min(guess, slot.lifetime / 2)

    def next_slot(self) -> int:
        return self._spare_slots[0] if self._spare_slots else len(self.tenants) + 1

    def slot_name(self, slot: int) -> str:
        return f"slot{self.id}_{slot}@{self.host}"

    def move_in(self, tenant: Tenant) -> None:
        placement = tenant.placement
        if self._spare_slots and self._spare_slots[0] == placement.slot:
            heappop(self._spare_slots)
        else:
            # After a restart tenants come back in slot order, perhaps with gaps.
            self._spare_slots += range(
                len(self.tenants) + len(self._spare_slots) + 1, placement.slot
            )
        self.tenants[tenant.cluster.id, tenant.proc] = tenant
        self.free.take(placement)
        self.moves += 1

    def move_out(self, job: JobId) -> Placement:
        placement = self.tenants.pop(job).placement
        self._provisioned.pop(job, None)
        self.moves += 1
        heappush(self._spare_slots, placement.slot)
        for name, amount in placement.request.amounts():
            self.free.amounts[name] += amount
        for gpu in placement.gpus:
            self.free.gpus[gpu] = self.whole.gpus[gpu]
        return placement

    def provisioned(self, job: Job, placement: Placement) -> dict[str, int]:
        """A tenant's resources as its slot advertises them: defaults count, though not reserved."""
        shown = self._provisioned.get((job.cluster.id, job.proc))
        if shown is None:
            names = self.resource_names
            shown = {"GPUs": 0} | {names[key]: n for key, n in placement.request.amounts()}
            for name in ("Memory", "Disk"):
                if not shown[name]:
                    shown[name] = common(job, _default_amount, name)
            self._provisioned[job.cluster.id, job.proc] = shown
        return shown

    def tenant_attributes(self, job: Job, placement: Placement) -> dict[str, int | str]:
        """What sets a running job's slot apart from the pilot's fixed ad."""
        attributes: dict[str, int | str] = {
            "Name": self.slot_name(placement.slot),
            "SlotType": "Dynamic",
            "DynamicSlot": True,
            "State": "Claimed",
            "Activity": "Busy",
            "JobId": job.id,
            "RemoteOwner": job.cluster.owner,
            "EnteredCurrentActivity": int(job.state.started or job.now),
            **self.provisioned(job, placement),
        }
        if placement.gpus:
            attributes["AssignedGPUs"] = ",".join(placement.gpus)
        return attributes

    def tenant_ad(self, job: Job, placement: Placement) -> Ad:
        ad = Ad(self.ad)
        ad.update(self.tenant_attributes(job, placement))
        return ad


def _default_amount(job: Job, resource: str) -> int:
    default = lookup(job, f"request{resource.lower()}", None, job.now)
    return int(default) if isinstance(default, int | float) else 0
