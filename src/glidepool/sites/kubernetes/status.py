"""What Kubernetes says of Jobs and Pods, and what that means for a pilot."""

from __future__ import annotations

from typing import Generic, TypeVar

from msgspec import Raw, Struct

from glidepool.model.batch import BatchPhase
from glidepool.sites.kubernetes.manifests import CONTAINER
from glidepool.sites.rest import one_line

T = TypeVar("T")
Verdict = tuple[BatchPhase, str]

_STARTING = ("", "ContainerCreating", "PodInitializing")
_TURNED_OUT = ("Evicted", "Preempting", "Shutdown", "NodeShutdown", "Terminated")


class _Part(Struct, rename="camel"):
    pass


class _Explained(_Part):
    reason: str = ""
    message: str = ""

    def __str__(self) -> str:
        return one_line(": ".join(filter(None, (self.reason, self.message))))


class _Condition(_Explained, kw_only=True):
    type: str
    status: str


class _Status(_Explained):
    conditions: list[_Condition] = []

    def condition(self, name: str, status: str = "True") -> _Condition | None:
        return next((c for c in self.conditions if (c.type, c.status) == (name, status)), None)


class _Exit(_Explained, kw_only=True):
    exit_code: int


class _ContainerState(_Part):
    waiting: _Explained | None = None
    terminated: _Exit | None = None


class _Container(_Part):
    name: str
    state: _ContainerState


class _PodStatus(_Status):
    phase: str = "Pending"
    init_container_statuses: list[_Container] = []
    container_statuses: list[_Container] = []


class _PodSpec(_Part):
    node_name: str = ""
    readiness_gates: list[Raw] = []


class Metadata(_Part):
    name: str
    uid: str
    labels: dict[str, str] = {}
    owner_references: list[Raw] = []


class Pod(_Part):
    metadata: Metadata
    spec: _PodSpec
    status: _PodStatus


class _JobStatus(_Status):
    start_time: str = ""
    active: int = 0


class _JobSpec(_Part):
    suspend: bool = False


class Job(_Part):
    metadata: Metadata
    spec: _JobSpec
    status: _JobStatus


class _Position(Struct, rename={"token": "continue"}):
    token: str = ""


class Page(Struct, Generic[T]):
    metadata: _Position
    items: list[T]


def judge_pod(pod: Pod) -> Verdict:
    status = pod.status
    disruption = status.condition("DisruptionTarget")
    exits = (c.state.terminated for c in status.container_statuses if c.name == CONTAINER)
    exit_ = next(exits, None)
    # Here the control plane has given up on the Pod, with no word from its node.
    abandoned = disruption and disruption.reason == "DeletionByPodGC" and pod.spec.node_name
    if not exit_ and (abandoned or status.reason == "NodeLost" or status.phase == "Unknown"):
        return "lost", str(disruption or status) or "its node is out of touch"
    if exit_ or status.phase in ("Succeeded", "Failed"):
        if status.phase != "Succeeded" and (disruption or status.reason in _TURNED_OUT):
            return "preempted", str(disruption or status)
        how = [status, *((exit_, f"exit code {exit_.exit_code}") if exit_ else ())]
        return "ended", "; ".join(filter(None, map(str, how))) or status.phase
    if status.phase == "Running":
        # When a node goes silent, the control plane changes the first of these but not the second.
        unready = status.condition("Ready", "False") and status.condition("ContainersReady")
        if unready and not pod.spec.readiness_gates:
            return "lost", "its node is out of touch"
        return "running", str(disruption or "")
    if status.phase != "Pending":
        return "stuck", one_line(status.phase)
    containers = (*status.init_container_statuses, *status.container_statuses)
    waits = [c.state.waiting for c in containers if c.state.waiting]
    if blocked := next((wait for wait in waits if wait.reason not in _STARTING), None):
        return "stuck", str(blocked)
    if waits:  # It has its node's resources, and `start_timeout` now bounds a mount that hangs.
        return "running", str(waits[0])
    return "queued", str(status.condition("PodScheduled", "False") or "") or "Pending"


def judge_job(job: Job) -> Verdict:
    """For a Job that has no Pod."""
    status = job.status
    if failure := status.condition("Failed") or status.condition("FailureTarget"):
        return "preempted" if failure.reason == "PodFailurePolicy" else "ended", str(failure)
    if status.condition("Complete") or status.condition("SuccessCriteriaMet"):
        return "ended", "Completed"
    if job.spec.suspend:
        return "queued", "Suspended"
    # The controller sets the time after its first try at making the Pod.
    if status.start_time and not status.active:
        return "stuck", "FailedCreate"
    return "queued", "it has no Pod yet"
