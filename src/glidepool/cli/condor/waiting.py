"""`condor_wait`: follow a user log, Glidepool's or HTCondor's, until its jobs have ended."""

import os
import sys
import time
from io import FileIO

from glidepool.cli.condor.flags import Arguments, Flag, Syntax, UsageError, job_numbers
from glidepool.client.errors import GlidepoolError

WAIT = Syntax(
    "LOG [CLUSTER[.PROC]]",
    Flag("w|ait", "give up after this long", "SECONDS"),
    Flag("n|um", "wait for this many jobs to end, not for all", "NUMBER"),
    Flag("s|tatus", "say when each job is submitted, starts and ends"),
    Flag("e|cho", "print the jobs' events"),
)

_SUBMITTED, _EXECUTING, _TERMINATED, _ABORTED = b"000", b"001", b"005", b"009"
_FACTORY_OPENED, _FACTORY_CLOSED = b"035", b"036"
_VERBS = {_SUBMITTED: "submitted", _TERMINATED: "completed", _ABORTED: "aborted"}
_CHANGES = frozenset({*_VERBS, _FACTORY_OPENED, _FACTORY_CLOSED})
_TERMINATOR = b"\n...\n"
_BLOCK_BYTES = 1 << 20
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.001, 0.25
_FIRST_EVENT_SECONDS = 2.0
"""How long a log may lag behind a submit that has returned."""


def wait(arguments: Arguments) -> int:
    if not 1 <= len(arguments.operands) <= 2:
        raise UsageError("name one log and, if you wish, one job or cluster.")
    path, *named = arguments.operands
    job = job_numbers(named[0], most=3) if named else ()
    if named and not job:
        raise UsageError(f"Couldn't understand job number: {named[0]}.")
    patience, number = arguments.number("wait", least=0), arguments.number("num", least=1)
    log, jobs = _Log(path), _Jobs(job)
    status, echo = "status" in arguments, "echo" in arguments
    began = time.monotonic()
    while True:
        # All of the log is read before judging: one that is used again starts with ended jobs.
        while events := log.read():
            jobs.note(events)
            if status or echo:
                _tell([event for event in events if jobs.concerns(event)], status, echo)
        if number and len(jobs.ended) >= number:
            print(f"Specifed number of jobs ({number}) done.")  # HTCondor's spelling
            return 0
        if not number and jobs.all_ended():
            print("All jobs done.")
            return 0
        waited = time.monotonic() - began
        if patience is not None and waited >= patience:
            print("Time expired.")
            return 1
        if not number and waited > _FIRST_EVENT_SECONDS and not jobs.mentioned():
            raise GlidepoolError(f"{path} does not mention {'that job' if job else 'any jobs'}.")
        # Polling also sees what another host writes over NFS. It adds at most 1% to the wait.
        time.sleep(min(max(waited / 100, _SHORTEST_PAUSE), _LONGEST_PAUSE))


class _Log:
    _file: FileIO
    _partial: bytes
    """The start of an event that is still being written."""

    def __init__(self, path: str) -> None:
        self._path = path
        try:
            self._open()
        except OSError as error:
            raise GlidepoolError(f"Couldn't open {path}: {error.strerror}") from None

    def read(self) -> list[bytes]:
        """Some of the whole events that are new, without their terminators; none if none is."""
        while block := self._file.read(_BLOCK_BYTES):
            data = self._partial + block
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n")
            if self._file.tell() == len(block) and not data.lstrip()[:1].isdigit():
                raise GlidepoolError(f"{self._path} is not a user log in HTCondor's text format.")
            *events, self._partial = data.split(_TERMINATOR)
            if events:
                return events
        if self._is_replaced():
            self._file.close()
            self._open()
        return []

    def _open(self) -> None:
        self._file, self._partial = FileIO(self._path), b""

    def _is_replaced(self) -> bool:
        try:
            now = os.stat(self._path)
        except FileNotFoundError:
            return False
        return now.st_ino != os.fstat(self._file.fileno()).st_ino or now.st_size < self._file.tell()


class _Jobs:
    """The state of the chosen jobs. An event starts `005 (012.003.000)`, with no fixed width."""

    def __init__(self, job: tuple[int, ...]) -> None:
        self._is_one = len(job) > 1
        self._cluster = b"(%03d." % job[0] if job else b"("
        self._prefix = b"(" + b"".join(b"%03d." % number for number in job[:2])
        self._active: set[bytes] = set()
        self._factories: set[bytes] = set()
        self.ended: set[bytes] = set()

    def concerns(self, event: bytes) -> bool:
        return event.startswith(self._prefix, 4)

    def note(self, events: list[bytes]) -> None:
        for event in events:
            kind = event[:3]
            if kind not in _CHANGES or not event.startswith(self._cluster, 4):
                continue
            job = _job(event)
            if kind == _FACTORY_OPENED:  # HTCondor will add jobs to this cluster as it goes.
                self._factories.add(job)
            elif kind == _FACTORY_CLOSED:
                self._factories.discard(job)
            elif not self.concerns(event):
                continue
            elif kind == _SUBMITTED:  # Perhaps for the second time, after `glidepool retry`.
                self._active.add(job)
                self.ended.discard(job)
            else:
                self._active.discard(job)
                self.ended.add(job)

    def mentioned(self) -> bool:
        return bool(self._active or self.ended or self._factories)

    def all_ended(self) -> bool:
        return bool(self.ended) and not self._active and (self._is_one or not self._factories)


def _job(event: bytes) -> bytes:
    return event[5 : event.find(b")")]


def _tell(events: list[bytes], status: bool, echo: bool) -> None:
    from glidepool.cli.terminal import printable

    for event in events:
        text, kind = printable(event.decode(errors="replace"), keep="\n\t"), event[:3]
        numbers = text[5:].partition(")")[0].split(".")
        job = ".".join(n.replace("-0", "-").lstrip("0") or "0" for n in numbers)
        if echo:
            print(text + "\n...")
        if status and kind in _VERBS:
            print(job, _VERBS[kind])
        elif status and kind == _EXECUTING:
            print(job, "executing on host", text.partition("\n")[0].partition("host: ")[2])
    sys.stdout.flush()
