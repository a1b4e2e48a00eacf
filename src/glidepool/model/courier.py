"""What a user's courier and the server say to each other.

The courier keeps a long poll going for each of its duties. Each request reports on the last
batch and is answered with the next, or with an empty one after about half a minute. Whatever
has not been reported is handed out again, so each duty must be safe to repeat.
"""

from __future__ import annotations

from msgspec import Struct

from glidepool.model.api import Input
from glidepool.model.events import Record


class LogEntry(Struct, frozen=True, gc=False):
    path: str
    record: Record


class LogBatch(Struct):
    """The reply to `POST /v1/courier/log`."""

    through: int
    """The last new event in the batch; 0 if it has none."""
    host: str
    """The pool's address, as user logs name it."""
    entries: list[LogEntry]
    offsets: dict[str, int]
    """Where the last reported write to each of these logs ended, if there was one. A courier that
    died before reporting may have left some of `entries`, or part of one, beyond that. Only the
    courier can read these 62-bit numbers."""
    behind: set[str] = set()
    """Logs that are owed earlier events, so their entries must be handed back unwritten."""
    overdue: dict[str, int] = {}
    """If the entries come from the backlog: by log, the number of the last."""


class LogReport(Struct):
    through: int = 0
    """From the batch that is now on disk; 0 on the first request."""
    offsets: dict[str, int] = {}
    unwritten: list[LogEntry] = []
    """New entries for the server to keep in its backlog."""
    repaid: dict[str, int] = {}
    """The part of the batch's `overdue` that is now on disk."""


class Output(Struct, frozen=True, omit_defaults=True, gc=False):
    """A file to put in place, or a directory to make if it has no digest."""

    path: str
    mode: int
    digest: str = ""
    data: bytes | None = None
    """Without it, the bytes come from `GET /v1/blobs/<digest>`."""


class Delivery(Struct, frozen=True):
    """`POST /v1/courier/outputs` takes a list of `Delivered` and returns a list of these.

    `/v1/courier/large-outputs` is the same for jobs with large files, which would delay the rest.
    """

    cluster: int
    proc: int
    attempt: int
    outputs: list[Output]


class Delivered(Struct, frozen=True, omit_defaults=True):
    cluster: int
    proc: int
    attempt: int
    error: str = ""
    """The job is then held with its outputs kept, and releasing it delivers them again."""
    errno: int = 0


class Fetch(Struct, frozen=True):
    """`POST /v1/courier/inputs` takes a list of `Fetched` and returns a list of these."""

    cluster: int
    round: int
    path: str
    stamp: str = ""
    """If set, the input must still be as it was when this stamp was taken."""


class Fetched(Struct, frozen=True, omit_defaults=True):
    fetch: Fetch
    input: Input | None = None
    """With its files, whose blobs are already stored."""
    waits: bool = False
    """There was no room for it. The server hands it out again once there is."""
    error: str = ""
    errno: int = 0
