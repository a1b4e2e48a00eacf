"""One attempt's life: inputs, program, outputs, and a result that is held until it is forgotten."""

from __future__ import annotations

import contextlib
import errno
import os
import signal
from functools import partial

from .cargo import Cargo
from .errors import AttemptError, blame
from .inputs import Staging
from .link import encode
from .loop import Callback, Timer
from .node import Node
from .outputs import Harvest
from .protocol import Cause, Ended, Failure, Run
from .sampler import Meter
from .scratch import JOB_AD, MACHINE_AD, Scratch, TooSlow
from .signals import LEAVING_SIGNALS
from .streams import Streams
from .transfer import Blobs
from .trees import Tree

_CORE_DUMPED = 0x80
_ABANDONED = ("killed", "evicted", "node")
"""After these failures nothing comes back."""
_SIGNALLED = frozenset(
    status
    for number in LEAVING_SIGNALS
    for status in (number, number | _CORE_DUMPED, (128 + number) << 8)
)
"""The wait statuses of a program, or of its shell, that one of those signals has ended."""
_SIGNAL_LAG = 0.25


class Attempt:
    __slots__ = (
        "_bytes_in",
        "_cargo",
        "_grace",
        "_harvesting",
        "_meter",
        "_node",
        "_outputs",
        "_scratch",
        "_signal",
        "_staging",
        "_timers",
        "failure",
        "id",
        "result",
        "streams",
    )

    def __init__(self, node: Node, run: Run) -> None:
        self._node, self.id = node, run["attempt"]
        self._outputs = [] if "iwd" in run else run.get("outputs")
        self._signal, self._grace = run.get("kill_signal", "TERM"), run.get("kill_grace", 10.0)
        self._cargo = Cargo(run)
        self._scratch: Scratch | None = None
        self._staging: Staging | None = None
        self._meter: Meter | None = None
        self.streams = Streams()
        self._timers: list[Timer] = []
        self._bytes_in = 0
        self._harvesting = False
        self.failure: Failure | None = None
        self.result: bytes | None = None
        """The `Ended` message."""

    def begin(self, run: Run) -> None:
        node = self._node
        if self.result:
            return  # stopped while it waited its turn
        self._limit("duration", run.get("duration_limit"), "The job took")
        try:
            self._scratch = scratch = node.scratches.take()
        except OSError as error:
            self._fail(blame("node", "make a scratch directory", error).failure)
            return
        self._staging = Staging(
            node.cache, node.stagers, scratch, self._cargo, partial(self._staged, run)
        )
        self._staging.start(run.get("inputs", []), self.id.partition(".")[0])

    def stop(self, cause: Cause, message: str, grace: float = float("inf")) -> None:
        """End it early. A program that has finished keeps its result, unless it is killed."""
        meter = self._meter
        finished = self._harvesting or (meter and meter.tree.status is not None)
        if self.result or (finished and cause != "killed"):
            return
        first = self.failure is None
        if first or cause == "killed":
            self.failure = {"cause": cause, "message": message, "errno": 0}
        if meter:
            self._terminate(meter, first, min(grace, self._grace))
        elif self._staging:
            self._staging.cancel()
        elif not self._harvesting:
            self._harvest()

    def evict_if_just_ended(self, message: str) -> None:
        """The pilot has been signalled, and the same signal may be what ended the program."""
        if not self._harvesting and not self.failure:
            self.failure = {"cause": "evicted", "message": message, "errno": 0}

    def repeat(self) -> None:
        """Tell a new connection where the attempt stands."""
        if self._meter:
            self._say_started(self._meter)
        if self.result:
            self._node.send(self.result)

    def forget(self) -> None:
        if self._scratch:
            self._node.scratches.give_back(self._scratch)
        self._meter = None  # it refers back to us, and the collector need not find that out

    def _after(self, seconds: float, callback: Callback) -> None:
        self._timers.append(self._node.loop.after(seconds, callback))

    def _limit(self, cause: Cause, seconds: float | None, subject: str) -> None:
        if seconds is not None:
            message = f"{subject} longer than its limit of {seconds:g} s"
            self._after(seconds, partial(self.stop, cause, message))

    def _fail(self, failure: Failure | None) -> None:
        self.failure = self.failure or failure
        self._harvest()

    def _staged(self, run: Run, failure: Failure | None) -> None:
        assert self._staging
        self._bytes_in, self._staging = self._staging.bytes, None
        if failure or self.failure:
            self._fail(failure)
        else:
            self._start(run)

    def _start(self, run: Run, tries: int = 1) -> None:
        node, scratch = self._node, self._scratch
        assert scratch
        opened: list[int] = []
        try:
            self._enter(run, scratch)
            stdio = self.streams.open(node, run, scratch.path, opened)
            tree = node.launcher.launch(run, scratch.path, stdio, self._on_gone)
        except AttemptError as error:
            # A job spawned while a thread wrote this program holds it open until its own exec.
            if error.failure["errno"] == errno.ETXTBSY and tries < 20:
                self._after(0.01 * tries, partial(self._start, run, tries + 1))
            else:
                self._fail(error.failure)
            return
        finally:
            for fd in opened:
                os.close(fd)
            os.chdir("/")
        limit_kib = run.get("memory_limit_mib", 0) * 1024
        self._meter = Meter(tree, scratch.path, limit_kib, self._on_sample)
        node.trees.add(tree)
        node.sampler.add(self._meter)
        self._limit("execute_duration", run.get("execute_limit"), "The program ran")
        self._say_started(self._meter)

    def _enter(self, run: Run, scratch: Scratch) -> None:
        try:
            scratch.write_ad(JOB_AD, run["job_ad"])
            scratch.write_ad(MACHINE_AD, self._node.machine_ad + run["slot_ad"])
        except OSError as error:
            raise blame("node", "write the ad files", error) from None
        directory = run.get("iwd", scratch.path)
        try:
            os.chdir(directory)  # posix_spawn cannot; our threads use only absolute paths
        except (OSError, ValueError) as error:
            raise blame("iwd", f"enter {directory}", error, on_scratch="iwd" not in run) from None

    def _say_started(self, meter: Meter) -> None:
        self._node.send(encode({"type": "started", "attempt": self.id, "scratch": meter.scratch}))

    def _on_sample(self, news: bool) -> None:
        assert self._meter
        self.streams.trim()
        if excess := self._meter.excess():
            if not self._meter.may_climb_on():
                self.stop("memory", excess, grace=0)
        elif news:
            usage = self._meter.usage()
            self._node.send(encode({"type": "progress", "attempt": self.id, "usage": usage}))

    def _terminate(self, meter: Meter, first: bool, grace: float) -> None:
        send = partial(self._node.trees.signal, meter.tree)
        if grace <= 0:
            send(signal.SIGKILL)
            return
        if first:
            send(_signal_number(self._signal))
        self._after(grace, partial(send, signal.SIGKILL))

    def _on_gone(self) -> None:
        meter = self._meter
        assert meter
        self._node.sampler.remove(meter)
        if not self.failure and (excess := meter.excess()):
            self.failure = {"cause": "memory", "message": excess, "errno": 0}
        if not self.failure and (doubt := self._doubt(meter.tree)):
            self._after(doubt, self._harvest)
        else:
            self._harvest()

    def _doubt(self, tree: Tree) -> float:
        """How long to wait and see whether this is an eviction rather than the job's own end.

        A batch system that ends the pilot signals its jobs too, perhaps first, and a job that
        catches the signal may exit with any status.
        """
        if tree.status in _SIGNALLED:
            return _SIGNAL_LAG
        if not self._node.in_batch or tree.seconds < 1:
            return 0
        return _SIGNAL_LAG if tree.status else min(tree.seconds / 200, _SIGNAL_LAG)

    def _harvest(self) -> None:
        self._harvesting = True
        for timer in self._timers:
            timer.cancel()
        self.streams.close()
        if self._scratch is None or not self._wanted():
            self._conclude(None)
            return
        try:
            harvest = self._gather(self._scratch, None)
        except TooSlow:
            work = partial(self._gather_slowly, self._scratch)
            self._node.harvesters.submit(work, self._conclude, self._harvest_failed)
        else:
            self._conclude(harvest)

    def _wanted(self) -> bool:
        return self.failure is None or self.failure["cause"] not in _ABANDONED

    def _gather(self, scratch: Scratch, blobs: Blobs | None) -> Harvest:
        outputs = [] if self.failure else self._outputs
        return Harvest(scratch, blobs, self._wanted, self._cargo).gather(
            self.streams.returned, outputs
        )

    def _gather_slowly(self, scratch: Scratch) -> Harvest:
        with contextlib.closing(Blobs(self._node.server, self._wanted)) as blobs:
            return self._gather(scratch, blobs)

    def _harvest_failed(self, error: Exception) -> None:
        self.failure = self.failure or blame("node", "gather the outputs", error).failure
        self._conclude(None)

    def _conclude(self, harvest: Harvest | None) -> None:
        ended: Ended = {"type": "ended", "attempt": self.id, "bytes_in": self._bytes_in}
        if harvest:
            self.failure = self.failure or harvest.failure
            if harvest.files and self._wanted():
                ended["files"] = list(harvest.files.values())
            if harvest.left_behind:
                ended["left_behind"] = harvest.left_behind
        if self.failure:
            ended["failure"] = self.failure
        if meter := self._meter:
            meter.disk_kib = max(meter.disk_kib, harvest.disk_kib if harvest else 0)
            ended["seconds"], ended["usage"] = round(meter.tree.seconds, 4), meter.usage()
            code = os.waitstatus_to_exitcode(meter.tree.status or 0)
            if code < 0:
                ended["signal"] = -code
            else:
                ended["code"] = code
        for name, tail in self.streams.tails(ended.get("code") == 0 and not self.failure):
            ended[name] = tail
        self.result = encode(ended)
        self._node.send(self.result)


def _signal_number(name: str) -> int:
    name = name.strip().upper()
    if name.isdecimal() and 0 < int(name) < signal.NSIG:
        return int(name)
    return signal.Signals.__members__.get(f"SIG{name.removeprefix('SIG')}", signal.SIGTERM)
