"""Pilots as Kubernetes Jobs. Each owns one Pod, and a Secret of the same name for its script."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TypeVar

import msgspec

from glidepool.model.batch import BatchStatus, PilotJob
from glidepool.sites.adapter import LOG_BYTES, Context, Pilots, Refused, SiteError
from glidepool.sites.kubernetes.manifests import (
    CONTAINER,
    PILOT_LABEL,
    SITE_LABEL,
    KubernetesSettings,
    Manifest,
    job_manifest,
    object_name,
    secret_manifest,
)
from glidepool.sites.kubernetes.status import Job, Page, Pod, Verdict, judge_job, judge_pod
from glidepool.sites.rest import Reply, RestAdapter, as_many_as_work, attempt_each, each, https_url

Item = TypeVar("Item", Job, Pod)

PAGE_SIZE = 500
_LOG_LINES = LOG_BYTES // 4
"""The API counts lines from the end, but bytes only from the start."""
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"}


class Kubernetes(RestAdapter[KubernetesSettings]):
    settings_type = KubernetesSettings

    def __init__(self, settings: KubernetesSettings, context: Context) -> None:
        super().__init__(settings, context, https_url(settings.url))
        core = f"api/v1/namespaces/{settings.namespace}"
        self._pods, self._secrets = f"{core}/pods", f"{core}/secrets"
        self._jobs = f"apis/batch/v1/namespaces/{settings.namespace}/jobs"
        self._site = object_name(context.prefix)
        self._have_script: set[int] = set()
        self._script_errors: dict[int, SiteError] = {}
        self._last_logs: dict[int, str] = {}

    async def submit(self, jobs: Sequence[PilotJob]) -> Mapping[int, str | Refused]:
        by_id = {job.id: job for job in jobs}
        return await as_many_as_work(lambda pilot: self._submit(by_id[pilot]), by_id)

    async def survey(self, known: Pilots) -> Mapping[int, BatchStatus]:
        # In this order, a Pod that a Job says it has made is sure to be seen.
        jobs = await self._list(self._jobs, Page[Job])
        pods = await self._list(self._pods, Page[Pod])
        verdicts = {pilot: judge_job(job) for pilot, job in jobs.items() if pilot not in pods}
        if podless := [pilot for pilot, (phase, _) in verdicts.items() if phase == "stuck"]:
            verdicts |= dict.fromkeys(podless, await self._why_no_pod(podless[0]))
        verdicts |= {pilot: judge_pod(pod) for pilot, pod in pods.items()}

        pending = {pilot for pilot, pod in pods.items() if pod.status.phase == "Pending"}
        unsure = (pending & jobs.keys()) - self._have_script
        for pilot, has_script in (await each(self._has_script, unsure)).items():
            if not has_script:
                cause = self._script_errors.get(pilot, "its submission was interrupted")
                verdicts[pilot] = "stuck", f"the Secret with its script is missing: {cause}"
        nodes = {pilot: pod.spec.node_name for pilot, pod in pods.items()}
        return {
            pilot: BatchStatus(self._name(pilot), *verdict, nodes.get(pilot, ""))
            for pilot, verdict in verdicts.items()
        }

    async def cancel(self, pilots: Mapping[int, str]) -> None:
        pods = await self._pods_of(pilots)
        # A Pod's log goes with it, and may be all that says why the pilot had to be cancelled.
        logs, _ = await attempt_each(lambda pilot: self._log(pods[pilot]), pods)
        self._last_logs |= {pilot: log for pilot, log in logs.items() if log}
        await self._remove(pilots, pods)

    async def read_logs(self, pilots: Pilots) -> Mapping[int, str]:
        pods = await self._pods_of(pilots)
        logs = await as_many_as_work(lambda pilot: self._log(pods[pilot]), pods)
        return {pilot: log for pilot, log in self._last_logs.items() if pilot in pilots} | logs

    async def forget(self, pilots: Pilots) -> None:
        await self._remove(pilots, await self._pods_of(pilots))
        # For a Job that someone deleted without its dependants.
        await each(self._delete, [f"{self._secrets}/{self._name(pilot)}" for pilot in pilots])
        for pilot in pilots:
            self._have_script.discard(pilot)
            self._script_errors.pop(pilot, None)
            self._last_logs.pop(pilot, None)

    def _name(self, pilot: int) -> str:
        return object_name(self.name_of(pilot))

    def _labels(self, pilot: int) -> dict[str, str]:
        return {SITE_LABEL: self._site, PILOT_LABEL: str(pilot)}

    async def _submit(self, job: PilotJob) -> str | Refused:
        """The Job comes first, so that the Secret has an owner from the start. The Pod waits."""
        name, labels = self._name(job.id), self._labels(job.id)
        reply = await self._create(self._jobs, job_manifest(self.settings, name, labels, job.avoid))
        if _refuses(reply):
            return Refused(reply.reason)
        secret = secret_manifest(name, labels, reply.decode(Job).metadata.uid, job.script)
        try:
            reply = await self._create(self._secrets, secret)
            if _refuses(reply):
                await self._delete(f"{self._jobs}/{name}")
                return Refused(reply.reason)
            reply.check()
            self._have_script.add(job.id)
        except SiteError as error:  # The Secret may exist, so the next survey decides.
            self._script_errors[job.id] = error
        return name

    async def _create(self, path: str, manifest: Manifest, **query: str) -> Reply:
        # Otherwise a misspelt field in `submit_options` is dropped without a word.
        query["fieldValidation"] = "Strict"
        return await self.request("POST", path, msgspec.json.encode(manifest), query=query)

    async def _list(self, path: str, shape: type[Page[Item]]) -> dict[int, Item]:
        found: dict[int, Item] = {}
        query = {"labelSelector": f"{SITE_LABEL}={self._site}", "limit": str(PAGE_SIZE)}
        while True:
            page = (await self.request("GET", path, query=query)).decode(shape)
            for item in page.items:
                if (number := item.metadata.labels.get(PILOT_LABEL, "")).isdecimal():
                    found[int(number)] = item
            if not page.metadata.token:
                return found
            if page.metadata.token == query.get("continue"):
                raise SiteError(f"{self.settings.url} repeats one page of {path}")
            query["continue"] = page.metadata.token

    async def _pods_of(self, pilots: Collection[int]) -> dict[int, Pod]:
        pods = await self._list(self._pods, Page[Pod]) if pilots else {}
        return {pilot: pod for pilot, pod in pods.items() if pilot in pilots}

    async def _why_no_pod(self, pilot: int) -> Verdict:
        """Only an Event has the reason, and those expire. A dry run meets the same refusal."""
        name = self._name(pilot)
        pod = job_manifest(self.settings, name, self._labels(pilot), ())["spec"]["template"]
        pod["metadata"]["name"] = name
        with suppress(SiteError):
            reply = await self._create(self._pods, pod, dryRun="All")
            if reply.ok:
                return "queued", "it has no Pod yet"
            if "cannot create resource" not in reply.reason:
                return "stuck", f"FailedCreate: {reply.reason}"
        return "stuck", "FailedCreate: `kubectl describe job` has the reason"

    async def _has_script(self, pilot: int) -> bool:
        path = f"{self._secrets}/{self._name(pilot)}"
        if (await self.request("GET", path, headers=_METADATA_ONLY)).check(404).ok:
            self._have_script.add(pilot)
        return pilot in self._have_script

    async def _log(self, pod: Pod) -> str | None:
        if pod.status.phase == "Pending" or judge_pod(pod)[0] == "lost":
            return None
        path = f"{self._pods}/{pod.metadata.name}/log"
        query = {"container": CONTAINER, "tailLines": str(_LOG_LINES)}
        reply = await self.request("GET", path, query=query, tail=LOG_BYTES)
        # These are for a container that never started, and a Pod that has just gone.
        return reply.body.decode(errors="replace") if reply.check(400, 404).ok else None

    async def _remove(self, pilots: Collection[int], pods: Mapping[int, Pod]) -> None:
        orphans = (pod.metadata.name for pod in pods.values() if not pod.metadata.owner_references)
        paths = [f"{self._jobs}/{self._name(pilot)}" for pilot in pilots]
        await each(self._delete, [*paths, *(f"{self._pods}/{name}" for name in orphans)])

    async def _delete(self, path: str) -> None:
        # By default, deleting a Job leaves its Pod running.
        (await self.request("DELETE", path, query={"propagationPolicy": "Background"})).check(404)


def _refuses(reply: Reply) -> bool:
    """A timeout may yet make the object, and a conflict means that it exists."""
    return 400 <= reply.status < 500 and reply.status not in (408, 409)
