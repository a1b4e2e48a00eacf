"""A Kubernetes site's settings, and the objects that they make."""

from __future__ import annotations

import base64
import hashlib
import json
import math
import re
from typing import Any

from glidepool.model.settings import Line
from glidepool.sites.rest import RestSettings

Manifest = dict[str, Any]

SITE_LABEL, PILOT_LABEL = "glidepool/site", "glidepool/pilot"
CONTAINER = "pilot"

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_NOBODY = 65534
_KEEP_SECONDS = 7 * 86400
"""After this the cluster removes a finished Job itself, in case its pool never comes back."""


class KubernetesSettings(RestSettings, frozen=True, kw_only=True):
    namespace: Line = "default"
    image: Line = "python:3.12-slim"
    account: Line | None = None
    """The Pods' service account."""
    qos: Line | None = None
    """Their priority class."""
    gpu_resource: Line = "nvidia.com/gpu"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (self.token_file or self.token_command):
            raise ValueError("a Kubernetes site needs token_file or token_command")
        if not _NAME.fullmatch(self.namespace):
            raise ValueError("namespace must be at most 63 lower-case letters, digits and dashes")
        try:
            job_manifest(self, "trial", {}, ("node",))
        except (AttributeError, TypeError):
            raise ValueError("submit_options: affinity does not have a Pod's form") from None


def _override(option: str) -> Manifest:
    try:
        fields = json.loads(option)
    except ValueError as error:
        problem = str(error)
    else:
        if isinstance(fields, dict):
            return fields
        problem = "not an object"
    raise ValueError(
        f"submit_options: {option!r} must be fields of a Pod's spec in JSON, "
        f"""such as '{{"nodeSelector": {{"disk": "ssd"}}}}' ({problem})"""
    )


def object_name(text: str) -> str:
    """The text if it can name a Job or be a label, or else something like it and as unique."""
    if _NAME.fullmatch(text):
        return text
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    return f"{text.lower()[:50]}-{digest}".lstrip("-")


def job_manifest(
    settings: KubernetesSettings, name: str, labels: dict[str, str], avoid: tuple[str, ...]
) -> Manifest:
    pod = _pod_spec(settings, name)
    for option in settings.submit_options:
        pod = _merge(pod, _override(option))
    metadata = _merge(pod.pop("metadata", {}), {"labels": labels})
    if avoid:
        pod = _keep_off(pod, avoid)
    # The rule changes no outcome. It makes the Job record why a deleted Pod failed.
    disrupted = {"type": "DisruptionTarget", "status": "True"}
    return {
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": metadata | {"name": name},
        "spec": {
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [{"action": "FailJob", "onPodConditions": [disrupted]}]},
            "ttlSecondsAfterFinished": _KEEP_SECONDS,
            "template": {"metadata": metadata, "spec": pod},
        },
    }


def secret_manifest(name: str, labels: dict[str, str], job_uid: str, script: bytes) -> Manifest:
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": job_uid}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": labels, "ownerReferences": [owner]},
        "immutable": True,
        "data": {"pilot.sh": base64.b64encode(script).decode()},
    }


def _pod_spec(settings: KubernetesSettings, secret: str) -> Manifest:
    """It meets the `restricted` Pod Security Standard."""
    resources = {"cpu": str(settings.cpus), "memory": f"{settings.memory_mib}Mi"}
    if settings.disk:
        resources["ephemeral-storage"] = f"{int(settings.disk)}Mi"
    if settings.gpus:
        resources[settings.gpu_resource] = str(settings.gpus)
    container = {
        "name": CONTAINER,
        "image": settings.image,
        "command": ["/bin/sh", "/glidepool/pilot.sh"],
        "workingDir": "/scratch",
        "env": [{"name": name, "value": "/scratch"} for name in ("HOME", "TMPDIR")],
        "resources": {"requests": resources, "limits": resources},
        "volumeMounts": [
            {"name": "glidepool", "mountPath": "/glidepool", "readOnly": True},
            {"name": "scratch", "mountPath": "/scratch"},
        ],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "restartPolicy": "Never",
        # On the Job, this would count time spent waiting for a node.
        "activeDeadlineSeconds": math.ceil(settings.walltime),
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # Otherwise the pilot is process 1, which ignores signals and must reap orphans.
        "shareProcessNamespace": True,
        "serviceAccountName": settings.account,
        "priorityClassName": settings.qos,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": _NOBODY,
            "runAsGroup": _NOBODY,
            "fsGroup": _NOBODY,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [
            {"name": "glidepool", "secret": {"secretName": secret, "defaultMode": 0o440}},
            {"name": "scratch", "emptyDir": {}},
        ],
    }


def _keep_off(pod: Manifest, nodes: tuple[str, ...]) -> Manifest:
    """A node may satisfy any one of the terms, so each must rule these out."""
    path = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    required = pod
    for key in path:
        required = required.get(key) or {}
    others = [{"key": "metadata.name", "operator": "NotIn", "values": [node]} for node in nodes]
    change: Manifest = {
        "nodeSelectorTerms": [
            term | {"matchFields": [*term.get("matchFields", ()), *others]}
            for term in required.get("nodeSelectorTerms") or [{}]
        ]
    }
    for key in reversed(path):
        change = {key: change}
    merged: Manifest = _merge(pod, change)
    return merged


def _merge(base: Any, change: Any) -> Any:
    """As a JSON merge patch, but lists of things with names are merged by name."""
    if isinstance(change, dict):
        merged = dict(base) if isinstance(base, dict) else {}
        merged |= {key: _merge(merged.get(key), value) for key, value in change.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if (old := _by_name(base)) and (new := _by_name(change)):
        return list(_merge(old, new).values())
    return change


def _by_name(items: Any) -> Manifest | None:
    if isinstance(items, list) and all(isinstance(i, dict) and "name" in i for i in items):
        # One volume may be mounted in several places.
        return {str(item.get("mountPath", item["name"])): item for item in items}
    return None
