"""Measures running jobs: young ones often, old ones rarely, and never in the loop."""

from __future__ import annotations

import math
import time
from functools import partial
from typing import Callable, NamedTuple

from . import machine, proc
from .clock import now
from .disk import disk_kib
from .errors import describe
from .log import log
from .loop import Loop, Timer, Workers
from .protocol import Usage
from .trees import Tree, Trees

_SHORTEST, _LONGEST = 0.1, 5.0
_LONGEST_WITH_LIMIT = 2.0
_REPORT_EVERY = 300.0
_OVERRUN_SECONDS, _PLATEAU_SECONDS = 2.0, 0.3


class Meter:
    """One job's figures so far. `on_sample` is told whether they are worth reporting."""

    __slots__ = (
        "_overrun",
        "_reported",
        "disk_due",
        "disk_kib",
        "due",
        "limit_kib",
        "on_sample",
        "scratch",
        "system_cpu",
        "tree",
        "user_cpu",
    )

    def __init__(
        self, tree: Tree, scratch: str, limit_kib: int, on_sample: Callable[[bool], None]
    ) -> None:
        self.tree, self.scratch, self.on_sample = tree, scratch, on_sample
        self.limit_kib = limit_kib
        self.user_cpu = self.system_cpu = 0.0
        self.disk_kib = 0
        self.due, self.disk_due = tree.started + _SHORTEST, tree.started + 0.5
        self._reported = (tree.started, 0, 0)
        self._overrun: tuple[float, float, int] | None = None
        """When it passed its limit, and when it last grew and to what."""

    def carry_on(self, earlier: Usage) -> None:
        """Count from what the job had used before this start."""
        self.tree.user_cpu, self.tree.system_cpu = earlier["user_cpu"], earlier["system_cpu"]
        self.tree.memory_kib, self.disk_kib = earlier["memory_kib"], earlier["disk_kib"]

    def usage(self) -> Usage:
        return {
            "user_cpu": round(max(self.user_cpu, self.tree.user_cpu), 4),
            "system_cpu": round(max(self.system_cpu, self.tree.system_cpu), 4),
            "memory_kib": self.tree.memory_kib,
            "disk_kib": self.disk_kib,
        }

    def excess(self) -> str | None:
        """What to say if it has passed its memory limit."""
        if not 0 < self.limit_kib < self.tree.memory_kib:
            return None
        used, limit = math.ceil(self.tree.memory_kib / 1024), self.limit_kib // 1024
        return f"The job used {used} MiB of memory, over its limit of {limit} MiB"

    def may_climb_on(self) -> bool:
        """A job caught on its way up gets a moment more, so that its user learns what it needs."""
        time, memory = now(), self.tree.memory_kib
        since, grew, peak = self._overrun or (time, time, memory)
        if memory > peak * 1.02:
            grew, peak = time, memory
        self._overrun = since, grew, peak
        if time - since >= _OVERRUN_SECONDS or time - grew >= _PLATEAU_SECONDS:
            return False
        self.due = time + _SHORTEST
        return 4 * memory < machine.spare_memory_kib()  # Never at its neighbours' expense.

    def is_news(self) -> bool:
        """At once after marked growth, else each time the job has doubled in age."""
        at, memory, disk = self._reported
        time, started = now(), self.tree.started
        grown = self.tree.memory_kib > memory * 1.1 or self.disk_kib > disk * 1.1 + 1024
        if time - at < 1 or not (grown or time - at > min(max(at - started, 4), _REPORT_EVERY)):
            return False
        self._reported = (time, self.tree.memory_kib, self.disk_kib)
        return True


class _Reading(NamedTuple):
    user_cpu: float
    system_cpu: float
    memory_kib: int


class Sampler:
    def __init__(self, loop: Loop, trees: Trees) -> None:
        self._loop, self._trees = loop, trees
        # Apart, so that walking a huge directory cannot delay a memory limit.
        self._reader, self._walker = Workers(loop, 1), Workers(loop, 1)
        self._meters: set[Meter] = set()
        self._timer: Timer | None = None

    def add(self, meter: Meter) -> None:
        self._meters.add(meter)
        self._wake_by(meter.due)

    def remove(self, meter: Meter) -> None:
        self._meters.discard(meter)

    def _wake_by(self, when: float) -> None:
        if self._timer is None or when < self._timer.when - _SHORTEST:
            if self._timer:
                self._timer.cancel()
            self._timer = self._loop.after(max(when - now(), _SHORTEST), self._sample)

    def _sample(self) -> None:
        self._timer, time = None, now()
        # Those that are nearly due come along, so that jobs share one look at /proc.
        due = [m for m in self._meters if m.due - _interval(m, time) / 3 <= time]
        if due:
            for meter in due:
                meter.due = math.inf
            try:
                members = self._trees.census()
            except OSError as error:
                self._skip(due, error)
                return
            jobs = [(meter.tree, members.get(meter.tree, [])) for meter in due]
            self._reader.submit(
                partial(_measure, jobs), partial(self._record, due), partial(self._skip, due)
            )
        self._schedule()

    def _schedule(self) -> None:
        when = min((meter.due for meter in self._meters), default=math.inf)
        if when < math.inf:
            self._wake_by(when)

    def _skip(self, meters: list[Meter], error: Exception) -> None:
        log(f"cannot measure the jobs: {describe(error)}")
        for meter in meters:
            meter.due = now() + _LONGEST
        self._schedule()

    def _record(self, meters: list[Meter], readings: list[_Reading]) -> None:
        time, walk = now(), []
        for meter, reading in zip(meters, readings):
            if meter not in self._meters:
                continue
            meter.user_cpu = max(meter.user_cpu, reading.user_cpu)
            meter.system_cpu = max(meter.system_cpu, reading.system_cpu)
            meter.tree.memory_kib = max(meter.tree.memory_kib, reading.memory_kib)
            meter.due = time + _interval(meter, time)
            if meter.disk_due <= time:
                meter.disk_due = math.inf
                walk.append(meter)
            meter.on_sample(meter.is_news())
        if walk:
            self._walker.submit(partial(_walk, walk), lambda _: None, lambda _: None)
        self._schedule()


def _interval(meter: Meter, time: float) -> float:
    longest = _LONGEST_WITH_LIMIT if meter.limit_kib else _LONGEST
    return min(max((time - meter.tree.started) / 4, _SHORTEST), longest)


def _walk(meters: list[Meter]) -> None:
    for meter in meters:
        began = now()
        meter.disk_kib = max(meter.disk_kib, disk_kib(meter.scratch))
        ended = now()
        meter.disk_due = ended + max(min(ended - meter.tree.started, 60), (ended - began) * 100)


def _measure(jobs: list[tuple[Tree, list[int]]]) -> list[_Reading]:
    readings: list[_Reading] = []
    doubtful = []
    for tree, members in jobs:
        resident = peak = 0
        # Read what has been reaped first: a process that ends meanwhile must not count twice.
        user, system = tree.user_cpu, tree.system_cpu
        for pid in members:
            if stat := proc.stat(pid):
                user, system = user + stat.user_cpu, system + stat.system_cpu
        for pid in (pids := tree.jobs_own(members)):
            status = proc.read(pid, "status")
            resident += proc.kib(status, "VmRSS")
            peak = max(peak, proc.kib(status, "VmHWM"))
        known = max(peak, tree.memory_kib)
        if resident > known and (together := _proportional(pids)) > known:
            doubtful.append((len(readings), pids, together))
        readings.append(_Reading(user, system, peak))
    if doubtful:
        # A child counts its parent's pages again between vfork and exec, or if it exits while we
        # read. That passes quickly, so a new peak must be seen twice.
        time.sleep(0.02)
    for index, pids, together in doubtful:
        peak = max(readings[index].memory_kib, min(together, _proportional(pids)))
        readings[index] = readings[index]._replace(memory_kib=peak)
    return readings


def _proportional(pids: list[int]) -> int:
    """Resident memory with each shared page counted once. It is slow: it walks page tables."""
    return sum(proc.kib(proc.read(pid, "smaps_rollup"), "Pss") for pid in pids)
