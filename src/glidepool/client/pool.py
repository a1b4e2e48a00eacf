"""The Python API. See docs/python.md."""

from __future__ import annotations

import os
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

from glidepool.client.connection import Connection, new_key
from glidepool.client.errors import GlidepoolError
from glidepool.client.results import (
    FINISHED,
    Changes,
    Job,
    Output,
    Overview,
    Pilot,
    Progress,
    Submission,
)
from glidepool.client.selecting import JobRef, UnknownJob, job_ids, selection
from glidepool.client.watching import LONGEST_POLL, WaitTimeout, watch
from glidepool.model.api import Explanation, OutputRequest, Phase, PoolInfo, Selection
from glidepool.model.home import Home

if TYPE_CHECKING:
    from glidepool.pilot.protocol import Ticket

__all__ = ["GlidepoolError", "Pool", "UnknownJob", "WaitTimeout"]

StrPath = str | os.PathLike[str]


class Pool:
    """Your pool on this host. Making one costs nothing, and threads may share it.

    `home` defaults to `$GLIDEPOOL_HOME`. `notify` is told when a submit starts the pool.
    Every failure is a `GlidepoolError`; an id that names no job is an `UnknownJob`.
    """

    def __init__(
        self, home: StrPath | None = None, *, notify: Callable[[str], None] = lambda _: None
    ) -> None:
        self._home, self._notify = Home(home), notify
        self._idle: list[Connection] = []

    def __repr__(self) -> str:
        return f"Pool({self.home!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the connections. The pool and its jobs go on."""
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    @property
    def home(self) -> str:
        return self._home.directory

    # The pool

    def up(self, slots: int | None = None) -> bool:
        """Return once the pool is ready, with `slots` cores here. False if it was already up."""
        from glidepool.client import daemon

        with self._connection() as connection:
            return daemon.start(connection, slots)[1]

    def down(self) -> bool:
        """Stop the pool, keeping its queue. False if it was not running."""
        from glidepool.client import daemon

        with self._connection() as connection:
            return daemon.stop(connection)

    def info(self) -> PoolInfo:
        return cast(PoolInfo, self._call("GET", "pool"))

    # Submitting

    def submit(
        self,
        description: StrPath | Mapping[str, object],
        *,
        count: int = 1,
        items: Iterable[object] | None = None,
        macros: Mapping[str, object] | None = None,
    ) -> Submission:
        """Queue a submit file, or a mapping of submit commands: all of the jobs, or none.

        A mapping queues `count` jobs for each of `items`. An item sets `$(Item)` or, if it is a
        mapping, a macro for each key. The pool is started if it is not running.
        """
        from glidepool.client.describing import commands_reader, file_reader
        from glidepool.client.submitting import submit

        if isinstance(description, Mapping):
            read = commands_reader(description, count, items, macros)
        elif count == 1 and items is None:
            read = file_reader(description, macros or {})
        else:
            raise GlidepoolError(
                "A submit file has its own queue statement: give no count or items."
            )
        with self._connection() as connection:
            submitted = submit(connection, read, notify=self._notify)
        return Submission(dict(submitted.clusters), submitted.warnings)

    def run(
        self,
        argv: Sequence[StrPath],
        *,
        count: int = 1,
        env: Mapping[str, str] | None = None,
        **commands: object,
    ) -> Submission:
        """Queue a command line, with exactly these arguments, and your environment or `env`.

        Other keywords are submit commands: `request_memory="2GB"`, `output="out.$(Process)"`.
        """
        from glidepool.client.describing import program_commands

        return self.submit(program_commands(argv, env) | commands, count=count)

    # Asking

    def summary(
        self, *ids: JobRef, constraint: str | None = None, phases: Iterable[Phase] | None = None
    ) -> Overview:
        """Count what `jobs` would list, without fetching it."""
        reply = self._call("POST", "jobs/summary", selection(ids, constraint, phases))
        if reply["unknown"]:
            raise UnknownJob(reply["unknown"])
        return Overview(reply["clusters"])

    def jobs(
        self,
        *ids: JobRef,
        constraint: str | None = None,
        phases: Iterable[Phase] | None = None,
        attributes: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Job]:
        """These jobs; by default, those of the clusters that are unfinished or lately finished.

        Each of `attributes`, a name or an expression, is evaluated into `Job.attributes`.
        """
        return self._query(selection(ids, constraint, phases), attributes, limit, False)

    def history(
        self,
        *ids: JobRef,
        constraint: str | None = None,
        phases: Iterable[Phase] | None = None,
        attributes: Sequence[str] = (),
        limit: int | None = None,
    ) -> Iterator[Job]:
        """Like `jobs`, but all the finished ones, the last submitted first."""
        select = selection(ids, constraint, [p for p in phases or FINISHED if p in FINISHED])
        return self._query({**select, "scope": "all"}, attributes, limit, True)

    def job(self, id: JobRef, *, attributes: Sequence[str] = ()) -> Job:
        """One job, which a cluster may stand for if it has no others."""
        first, *others = self.jobs(id, attributes=attributes, limit=2)
        if others:
            raise GlidepoolError(
                f"Cluster {first.cluster} has several jobs. Name one, such as {first.id}."
            )
        return first

    def why(
        self,
        *ids: JobRef,
        constraint: str | None = None,
        phases: Iterable[Phase] | None = None,
        limit: int = 10,
    ) -> list[Explanation]:
        """The pool's own reasons, once for each of at most `limit` groups of similar jobs."""
        select = self._checked(selection(ids, constraint, phases))
        return list(self._call("POST", "jobs/why", {"select": select, "limit": limit}))

    def events(self, id: JobRef) -> Iterator[dict[str, Any]]:
        """All that happened to a job or cluster, in order: `at`, `jobs`, `kind` and `message`."""
        for each in self._checked(selection([id]))["ids"]:
            query: dict[str, object] = {"id": each}
            while True:
                page = self._call("POST", "jobs/events", query)
                yield from page["events"]
                if page["after"] is None:
                    break
                query["after"] = page["after"]

    def logs(self, id: JobRef, *, stderr: bool = False, attempt: int | None = None) -> str:
        """What a job has written so far, as text. Without an output file, the last 64 KiB."""
        pieces = self.stream(id, stderr=stderr, attempt=attempt)
        return b"".join(piece.data for piece in pieces).decode(errors="replace")

    def stream(
        self, id: JobRef, *, stderr: bool = False, attempt: int | None = None, follow: bool = False
    ) -> Iterator[Output]:
        """`logs` as bytes, piece by piece. With `follow`, until the job is finished or held."""
        from glidepool.client.streams import read_stream

        request: OutputRequest = {
            "job": self.job(id).id,
            "stream": "stderr" if stderr else "stdout",
        }
        if attempt is not None:
            request["attempt"] = attempt
        return read_stream(partial(self._call, "POST", "jobs/output"), request, follow)

    # Waiting

    def wait(self, *ids: JobRef, timeout: float | None = None) -> Progress:
        """Return when each job is held, or finished with its outputs in place; then check `ok`.

        Raises `WaitTimeout`. The wait outlasts a restart of the server.
        """
        (progress,) = deque(self.watch(*ids, timeout=timeout, every=LONGEST_POLL), maxlen=1)
        if not progress.settled:
            raise WaitTimeout(progress)
        return progress

    def watch(
        self, *ids: JobRef, timeout: float | None = None, every: float = 1.0
    ) -> Iterator[Progress]:
        """Yield progress this often, and as soon as the jobs settle. Ends then, or at `timeout`."""
        if not (named := job_ids(ids)):
            raise GlidepoolError("Name the jobs to wait for.")
        return watch(partial(self._call, "POST", "jobs/wait", patience=0), named, timeout, every)

    # Acting. Each needs ids or a constraint; the constraint "true" is every job.

    def hold(
        self, *ids: JobRef, constraint: str | None = None, reason: str | None = None
    ) -> Changes:
        """Keep jobs from running, stopping those that are."""
        return self._act("hold", ids, constraint, reason=reason)

    def release(
        self, *ids: JobRef, constraint: str | None = None, reason: str | None = None
    ) -> Changes:
        return self._act("release", ids, constraint, reason=reason)

    def remove(
        self, *ids: JobRef, constraint: str | None = None, reason: str | None = None
    ) -> Changes:
        """Give jobs up, killing those that run. They stay in the history."""
        return self._act("remove", ids, constraint, reason=reason)

    def retry(self, *ids: JobRef, constraint: str | None = None) -> Changes:
        """Run failed jobs again, and any finished job that is named by its full id."""
        return self._act("retry", ids, constraint)

    def edit(
        self, *ids: JobRef, values: Mapping[str, object], constraint: str | None = None
    ) -> Changes:
        """Set submit commands (`request_memory`), or attributes to ClassAd expressions."""
        from glidepool.client.describing import edited_attributes

        return self._act("edit", ids, constraint, attributes=edited_attributes(values))

    # Machines

    def pilots(self) -> list[Pilot]:
        from glidepool.client.rows import pilots_from

        return pilots_from(self.slots())

    def slots(self, constraint: str | None = None) -> list[dict[str, Any]]:
        """Machine ads as HTCondor has them: what each pilot has free, then one for each job."""
        query = {} if constraint is None else {"constraint": constraint}
        return list(self._call("POST", "slots/query", query))

    def drain(self, *names: str, cancel: bool = False, now: bool = False) -> list[str]:
        """Have pilots finish their jobs, or evict them `now`, and leave. Returns their names."""
        request = {"names": names, "cancel": cancel, "now": now}
        return list(self._call("POST", "slots/drain", request))

    def ticket(self) -> Ticket:
        """The secret that lets one pilot join."""
        return cast("Ticket", self._call("POST", "tickets"))

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self._home)
        try:
            yield connection
        finally:
            self._idle.append(connection)

    def _call(self, method: str, path: str, body: object = None, patience: float = 10.0) -> Any:
        with self._connection() as connection:
            return connection.call(method, f"/v1/{path}", body, patience=patience)

    def _checked(self, select: Selection) -> Selection:
        if "ids" in select:
            self.summary(*select["ids"])
        return select

    def _query(
        self, select: Selection, extra: Sequence[str], limit: int | None, newest_first: bool
    ) -> Iterator[Job]:
        from glidepool.client.rows import JOB_ATTRIBUTES, job_from

        query = {
            "select": self._checked(select),
            "attributes": [*JOB_ATTRIBUTES, *extra],
            "newest_first": newest_first,
        }
        while limit is None or limit > 0:
            page = self._call("POST", "jobs/query", query | ({"limit": limit} if limit else {}))
            yield from (job_from(row, extra) for row in page["rows"])
            if page["after"] is None:
                return
            query["after"], limit = page["after"], limit and limit - len(page["rows"])

    def _act(
        self, action: str, ids: Iterable[JobRef], constraint: str | None, **details: object
    ) -> Changes:
        # A mistyped id must stop the whole action, not just its own part.
        if not (select := self._checked(selection(ids, constraint or None))):
            raise GlidepoolError(f"Name the jobs to {action}: give ids or a constraint.")
        given = {name: value for name, value in details.items() if value is not None}
        request = {"key": new_key(), "action": action, "select": select, **given}
        reply = self._call("POST", "jobs/act", request)
        skipped = sum(map(Counter, reply["skipped"].values()), Counter[Phase]())
        return Changes(sum(reply["changed"].values()), dict(skipped))
