"""What an ARC CE says of jobs, and what that means for a pilot.

Its JSON is made from XML, so every value is a string and a list of one is just the item.
"""

from __future__ import annotations

import re
from typing import TypeVar

from msgspec import Struct, field

from glidepool.model.batch import BatchPhase, BatchStatus
from glidepool.sites.rest import Reply, one_line

T = TypeVar("T")

AWAITING_INPUT = ("ACCEPTING", "ACCEPTED", "PREPARING")
PHASES: dict[str, BatchPhase | None] = {
    **dict.fromkeys((*AWAITING_INPUT, "PREPARED", "SUBMITTING", "QUEUING", "None"), "queued"),
    # The log may not be back from the node until ARC has finished with the job.
    **dict.fromkeys(("RUNNING", "EXITINGLRMS", "EXECUTED", "FINISHING"), "running"),
    **dict.fromkeys(("FINISHED", "FAILED", "KILLED", "WIPED"), "ended"),
    # These depend on whether the job has started.
    **dict.fromkeys(("HELD", "OTHER", "KILLING"), None),
}
_IN_BATCH_SYSTEM = ("QUEUING", "RUNNING", "HELD", "EXITINGLRMS", "OTHER")


def _many(value: T | list[T]) -> list[T]:
    return value if isinstance(value, list) else [value]


class Activity(Struct, rename="pascal"):
    """Written by the CE's information system, by default once a minute."""

    name: str = ""
    state: str | list[str] = []
    error: str | list[str] = []
    other_messages: str | list[str] = []
    execution_node: str | list[str] = []
    exit_code: str = ""

    @property
    def node(self) -> str:
        return one_line(next(iter(_many(self.execution_node)), ""))

    @property
    def errors(self) -> list[str]:
        return _many(self.error)


class _Document(Struct):
    activity: Activity = field(name="ComputingActivity")


class Job(Struct):
    id: str = ""
    code: str | int = field(default="", name="status-code")
    reason: str = ""
    state: str = ""
    info_document: _Document | str = ""

    @property
    def ok(self) -> bool:
        return str(self.code).startswith("2")

    @property
    def missing(self) -> bool:
        return str(self.code) == "404"

    @property
    def activity(self) -> Activity:
        return Activity() if isinstance(self.info_document, str) else self.info_document.activity


class _Jobs(Struct):
    job: Job | list[Job]


def jobs_in(reply: Reply) -> list[Job]:
    return _many(reply.decode(_Jobs).job) if reply.check().body.strip() else []


def submission_errors(transcript: str) -> list[str]:
    """Why the batch system would not take a job, from ARC's long `errors` record."""
    _, marked, output = transcript.rpartition("\nOutput is:\n")
    if marked:
        return output.partition("\n-----")[0].splitlines()[:5]
    return re.findall(r"^ERROR: (.*)", transcript, re.M)[-1:]


def state_of(activity: Activity, listed: str | None) -> str:
    """The listing is up to date, but calls everything in the batch system RUNNING."""
    states = (s.removeprefix("arcrest:") for s in _many(activity.state) if s.startswith("arcrest:"))
    published = next(states, "None")
    if listed == "RUNNING":
        return published if published in _IN_BATCH_SYSTEM else "QUEUING"
    return published if listed in (None, "None") else listed or published


def status_of(job_id: str, state: str, activity: Activity) -> BatchStatus:
    node = activity.node
    # The batch system's comment, except that for Slurm it is the start of the job's name.
    name = re.sub(r"\W", "_", activity.name)
    comments = (text for text in _many(activity.other_messages) if not name.startswith(text))
    details = [*activity.errors, *comments]
    if activity.exit_code:
        details.append(f"exit code {activity.exit_code}")
    reason = one_line(f"{state}: {'; '.join(details)}" if details else state)
    phase = PHASES.get(state) or ("running" if node else "stuck")
    if state == "KILLING" and not node:
        phase = "queued"
    elif state == "FAILED" and "preempt" in reason.lower():
        phase = "preempted"
    elif state == "FAILED" and "node fail" in reason.lower():
        phase = "lost"
    return BatchStatus(job_id, phase, reason, node)
