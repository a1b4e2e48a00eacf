"""What the batch system has given this pilot, which may be less than was asked for."""

from __future__ import annotations

import math
import os
import re
import time
from typing import NamedTuple

from . import machine
from .clock import now
from .methods import Methods
from .protocol import leaving_margin


class Terms(NamedTuple):
    idle_exit: float | None
    leave_at: float | None
    """On the pilot's clock, shortly before its walltime is up."""
    margin: float
    """The time that is left then."""
    in_batch: bool
    environment: dict[str, str]
    """For every job."""
    methods: Methods


def cpus() -> float:
    allowed = len(os.sched_getaffinity(0))
    return _least(
        _variable("SLURM_CPUS_ON_NODE"),
        _variable("NSLOTS"),
        _slot_attribute("Cpus"),
        allowed if allowed < (os.cpu_count() or 1) else 0,
        *machine.cgroup_cpu_limits(),
    )


def memory_mib() -> float:
    return _least(
        _variable("SLURM_MEM_PER_NODE"),
        _variable("SLURM_MEM_PER_CPU") * _variable("SLURM_CPUS_ON_NODE"),
        _slot_attribute("Memory"),
        *machine.cgroup_memory_limits_mib(),
    )


def time_to_leave(walltime: float | None, started: float | None) -> tuple[float | None, float]:
    """On the pilot's clock, and the margin after it. `started` is on the wall clock."""
    if walltime is None:
        return None, 0.0
    started = started or time.time()
    end = min(started + walltime, _variable("SLURM_JOB_END_TIME") or math.inf)
    margin = leaving_margin(max(end - started, 0))
    return now() + end - time.time() - margin, margin


def _least(*amounts: float) -> float:
    """Zero stands for no limit."""
    return min(filter(None, amounts), default=math.inf)


def _variable(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _slot_attribute(name: str) -> int:
    """From the ad of the HTCondor slot that the pilot runs in."""
    ad = machine.read_text(os.environ.get("_CONDOR_MACHINE_AD", ""))
    found = re.search(rf"^{name} = (\d+)(\.0*)?$", ad, re.MULTILINE)
    return int(found[1]) if found else 0
