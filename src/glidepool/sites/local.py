"""Pilots as processes on the server's own host. They outlive the server, as batch jobs do."""

from __future__ import annotations

import asyncio
import fcntl
import math
import os
import shlex
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, TypeVar

from msgspec.structs import force_setattr

from glidepool.model.batch import BatchStatus, PilotJob
from glidepool.model.settings import Count, SiteSettings
from glidepool.sites.adapter import Adapter, Context, Pilots, Refused, SiteError
from glidepool.sites.runner import Runner, ShellSettings
from glidepool.sites.spool import Spool

Result = TypeVar("Result")

KILL_AFTER = 30
"""Seconds from SIGTERM to SIGKILL."""
_INHERITED = ("HOME", "USER", "LOGNAME", "LANG", "TZ", "TMPDIR", "CUDA_VISIBLE_DEVICES")
_UNSET = -1

# `timeout` keeps the walltime, passes on SIGTERM and follows it with SIGKILL, all with no server.
# Every process here inherits the lock on ID.lock, so it is free only when they have all gone.
_KEEPER = """\
timeout --foreground --kill-after="$3" "$2" /bin/sh "$PWD/$1.sh" >"$1.out" 2>&1 &
echo $! >"$1.pid"; echo $!
exec >/dev/null 2>&1
wait $!; echo $? >"$1.exit"
kill -KILL 0
"""


class LocalSettings(SiteSettings, frozen=True, kw_only=True):
    on_this_host: ClassVar[bool] = True

    max_pilots: Count = _UNSET
    """By default as many as this host has cores for, since no batch system holds them back."""

    def __post_init__(self) -> None:
        if self.max_pilots == _UNSET:
            force_setattr(self, "max_pilots", max(len(os.sched_getaffinity(0)) // self.cpus, 1))


class Local(Adapter[LocalSettings]):
    settings_type = LocalSettings

    def __init__(self, settings: LocalSettings, context: Context) -> None:
        super().__init__(settings, context)
        runner = Runner(ShellSettings(kind=settings.kind, command_timeout=settings.command_timeout))
        self._directory = Path(context.directory, context.prefix).absolute()
        self._spool = Spool(runner, str(self._directory.parent), context.prefix)

    async def submit(self, jobs: Sequence[PilotJob]) -> Mapping[int, str | Refused]:
        replies = await self._spool.run_each(
            {job.id: self._start_command(job.id) for job in jobs},
            {f"{job.id}.sh": job.script for job in jobs},
        )
        return {pilot: r.stdout.strip() or Refused(r.complaint) for pilot, r in replies.items()}

    async def survey(self, known: Pilots) -> Mapping[int, BatchStatus]:
        return await self._off_the_loop(self._statuses)

    async def cancel(self, pilots: Mapping[int, str]) -> None:
        await self._off_the_loop(lambda: self._terminate(pilots))

    async def read_logs(self, pilots: Pilots) -> Mapping[int, str]:
        return await self._spool.read_logs(pilots)

    async def forget(self, pilots: Pilots) -> None:
        await self._spool.forget(pilots)

    def _start_command(self, pilot: int) -> str:
        environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
        # The server's Python is one that the pilot can fall back on.
        environment["PATH"] = os.pathsep.join(
            [*os.get_exec_path(), os.path.dirname(sys.executable)]
        )
        keeper = [
            *("env", "-i", *(f"{name}={value}" for name, value in environment.items())),
            *("setsid", "--fork", "/bin/sh", "-c", _KEEPER, self.name_of(pilot)),
            *map(str, (pilot, math.ceil(self.settings.walltime), KILL_AFTER)),
        ]
        return f"(flock 9 && {shlex.join(keeper)}) 9>{pilot}.lock | cat"

    async def _off_the_loop(self, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.wait_for(asyncio.to_thread(work), self.settings.command_timeout)
        except OSError as error:
            cause = error.strerror or "it does not answer"
            raise SiteError(f"cannot use {self._directory}: {cause}") from error

    def _statuses(self) -> dict[int, BatchStatus]:
        try:
            names = os.listdir(self._directory)
        except FileNotFoundError:
            return {}
        pilots = (int(name.removesuffix(".lock")) for name in names if name.endswith(".lock"))
        return {pilot: status for pilot in pilots if (status := self._status(pilot))}

    def _status(self, pilot: int) -> BatchStatus | None:
        alive = self._locked(pilot)
        pid, status, node = self._read(pilot, "pid"), self._read(pilot, "exit"), os.uname().nodename
        if alive and not pid:
            raise SiteError(f"pilot {pilot} is still being started")
        if not pid:
            return None
        # A daemon that has left the process group may keep the lock after the script has ended.
        if alive and not status:
            return BatchStatus(pid, "running", node=node)
        reason = {"": "killed", "124": "its walltime was up"}.get(status, f"exit status {status}")
        return BatchStatus(pid, "ended", reason, node)

    def _terminate(self, pilots: Mapping[int, str]) -> None:
        for pilot, status in self._statuses().items():
            if pilot in pilots and status.phase == "running":
                with suppress(FileNotFoundError, ProcessLookupError):
                    # If `timeout` was killed, its number may have passed to a stranger.
                    if os.path.samefile(f"/proc/{status.batch_id}/cwd", self._directory):
                        os.kill(int(status.batch_id), signal.SIGTERM)

    def _locked(self, pilot: int) -> bool:
        with open(self._directory / f"{pilot}.lock") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    def _read(self, pilot: int, suffix: str) -> str:
        try:
            return (self._directory / f"{pilot}.{suffix}").read_text().strip()
        except FileNotFoundError:
            return ""


ADAPTER = Local
