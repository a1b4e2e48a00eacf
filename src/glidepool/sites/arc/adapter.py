"""Pilots as jobs of an ARC CE. A job is made first, and starts once its script is uploaded."""

from __future__ import annotations

import re
import time
from collections.abc import Collection, Mapping, Sequence
from urllib.parse import quote

import msgspec

from glidepool.model.batch import BatchStatus, PilotJob
from glidepool.sites.adapter import LOG_BYTES, Context, Pilots, Refused, SiteError
from glidepool.sites.arc.description import LOG, SCRIPT, ArcSettings, describe
from glidepool.sites.arc.replies import (
    AWAITING_INPUT,
    PHASES,
    Job,
    jobs_in,
    state_of,
    status_of,
    submission_errors,
)
from glidepool.sites.rest import Reply, RestAdapter, as_many_as_work, attempt_each, each, one_line

UNLISTED_SECONDS = 300
"""How long a CE may deny knowing a job that it has just accepted."""

_IDS_PER_REQUEST = 1000
_NOTHING_CREATED = re.compile("No more jobs allowed|parsing error|xrsl", re.I)
_NOT_AUTHORISED = re.compile("User can't be assigned configuration|not authori[sz]ed", re.I)


class Arc(RestAdapter[ArcSettings]):
    settings_type = ArcSettings

    def __init__(self, settings: ArcSettings, context: Context) -> None:
        super().__init__(settings, context, settings.rest_url, settings.proxy)
        # All by job id. None of it is needed after a restart.
        self._pilot_of: dict[str, int | None] = {}
        self._uploaded: set[str] = set()
        self._upload_errors: dict[str, SiteError] = {}
        self._nodes: dict[str, str] = {}
        self._unseen_until: dict[str, float] = {}

    def rejects_credential(self, reply: Reply) -> bool:
        return reply.status in (401, 403) or bool(_NOT_AUTHORISED.search(reply.reason))

    async def submit(self, jobs: Sequence[PilotJob]) -> Mapping[int, str | Refused]:
        if not jobs:
            return {}
        texts = (describe(self.settings, self.name_of(job.id), len(job.script)) for job in jobs)
        reply = await self.request(
            "POST",
            "jobs",
            ("+" + "".join(f"({text})" for text in texts)).encode(),
            query={"action": "new"},
            headers={"Content-Type": "application/rsl"},
        )
        if reply.status == 500 and _NOTHING_CREATED.search(reply.reason):
            return {job.id: Refused(reply.reason) for job in jobs}
        answers = jobs_in(reply)
        if len(answers) != len(jobs):  # Only their order says which is which.
            raise SiteError(f"{reply.url} answered for {len(answers)} of {len(jobs)} new jobs")

        results: dict[int, str | Refused] = {}
        scripts: dict[str, bytes] = {}
        for job, answer in zip(jobs, answers, strict=True):
            if answer.ok and answer.id:
                results[job.id], scripts[answer.id] = answer.id, job.script
                self._pilot_of[answer.id] = job.id
                self._unseen_until[answer.id] = time.monotonic() + UNLISTED_SECONDS
            elif answer.code and not answer.ok:
                results[job.id] = Refused(one_line(answer.reason) or f"error {answer.code}")
        # An upload whose reply is lost may have worked, so the next survey decides.
        _, failures = await attempt_each(lambda id_: self._upload(id_, scripts[id_]), scripts)
        self._upload_errors |= failures
        return results

    async def survey(self, known: Pilots) -> Mapping[int, BatchStatus]:
        found = await self._find(known)
        statuses = await each(lambda job_id: self._status(job_id, *found[job_id]), found)
        surveyed: dict[int, BatchStatus] = {}
        for job_id, status in statuses.items():
            pilot = self._pilot_of[job_id]
            if pilot is not None and (pilot not in surveyed or known.get(pilot) == job_id):
                surveyed[pilot] = status
        for pilot, batch_id in known.items():
            if batch_id and time.monotonic() < self._unseen_until.get(batch_id, 0):
                surveyed.setdefault(pilot, BatchStatus(batch_id, "queued", "not listed yet"))
        return surveyed

    async def cancel(self, pilots: Mapping[int, str]) -> None:
        await self._act("kill", list(pilots.values()))

    async def read_logs(self, pilots: Pilots) -> Mapping[int, str]:
        # A job whose id we never learnt was never sent its script.
        ids = {pilot: job_id for pilot, job_id in pilots.items() if job_id}
        return await as_many_as_work(lambda pilot: self._log(ids[pilot]), ids)

    async def forget(self, pilots: Pilots) -> None:
        ids = {job_id for job_id in pilots.values() if job_id}
        if not all(pilots.values()):
            ids |= {job_id for job_id in await self._find({}) if self._pilot_of[job_id] in pilots}
        # ARC cleans only jobs that have ended, and one that lacks its script has not.
        await self._act("kill", ids)
        await self._act("clean", ids)
        self._uploaded -= ids
        for job_id in ids:
            self._unseen_until.pop(job_id, None)
            self._upload_errors.pop(job_id, None)
            self._nodes.pop(job_id, None)

    async def _find(self, known: Pilots) -> dict[str, tuple[Job, str | None]]:
        """Each of our jobs, with its state in the listing."""
        # Only a listing that is filtered by state gives states.
        listing = await self.request("GET", "jobs", query={"state": ",".join(PHASES)})
        listed = {job.id: job.state for job in jobs_in(listing)}
        # The listing can miss a job that is changing state, so ours are asked for all the same.
        # It also has other pools' jobs, which are asked about only once.
        owners = {id_: p for id_, p in self._pilot_of.items() if p is not None or id_ in listed}
        owners |= {job_id: pilot for pilot, job_id in known.items() if job_id}
        strangers = listed.keys() - owners.keys()
        ours = {job_id for job_id, pilot in owners.items() if pilot is not None}
        jobs = await self._act("info", ours | strangers)

        names = await each(lambda job_id: self._name(jobs[job_id]), strangers & jobs.keys())
        owners |= {job_id: self.pilot_named(name) for job_id, name in names.items()}
        self._pilot_of = {id_: p for id_, p in owners.items() if id_ in jobs or p is None}
        for job_id in jobs:
            self._unseen_until.pop(job_id, None)
        return {id_: (job, listed.get(id_)) for id_, job in jobs.items() if owners[id_] is not None}

    async def _name(self, job: Job) -> str:
        if job.activity.name:
            return job.activity.name
        # It has no name, or is too new for the information system.
        record = re.search(r"^jobname=(.*)", await self._diagnose(job.id, "local"), re.M)
        return record[1] if record else ""

    async def _status(self, job_id: str, job: Job, listed: str | None) -> BatchStatus:
        activity = job.activity
        state = state_of(activity, listed)
        if state in AWAITING_INPUT and job_id not in self._uploaded:
            if f"/{SCRIPT}" not in (await self._diagnose(job_id, "input_status")).split():
                cause = self._upload_errors.get(job_id, "its submission was interrupted")
                return BatchStatus(job_id, "stuck", f"{state}: its script never arrived: {cause}")
            self._uploaded.add(job_id)
        if state == "FAILED":
            activity.error = await self._errors(job_id, activity.errors)
        # ARC stops naming the node while it kills a job.
        activity.execution_node = self._nodes[job_id] = activity.node or self._nodes.get(job_id, "")
        return status_of(job_id, state, activity)

    async def _errors(self, job_id: str, published: list[str]) -> list[str]:
        errors = published or (await self._diagnose(job_id, "failed")).strip().splitlines()
        if "Job submission to LRMS failed" in errors:
            return errors + submission_errors(await self._diagnose(job_id, "errors"))
        return errors

    async def _act(self, action: str, ids: Collection[str]) -> dict[str, Job]:
        """The answer for each job that exists."""
        ordered, existing = sorted(ids), {}
        for start in range(0, len(ordered), _IDS_PER_REQUEST):
            batch = ordered[start : start + _IDS_PER_REQUEST]
            body = msgspec.json.encode({"job": [{"id": job_id} for job_id in batch]})
            reply = await self.request("POST", "jobs", body, query={"action": action})
            answers = {job.id: job for job in jobs_in(reply)}
            for job_id in batch:
                job = answers.get(job_id) or Job(reason="no answer")
                if job.ok:
                    existing[job_id] = job
                elif not job.missing:
                    why = one_line(job.reason)
                    raise SiteError(f"{reply.url}: {action} failed for job {job_id}: {why}")
        return existing

    async def _upload(self, job_id: str, script: bytes) -> None:
        headers = {"Content-Type": "application/octet-stream"}
        (
            await self.request("PUT", _path(job_id, "session", SCRIPT), script, headers=headers)
        ).check()
        self._uploaded.add(job_id)

    async def _diagnose(self, job_id: str, record: str) -> str:
        reply = (await self.request("GET", _path(job_id, "diagnose", record))).check(404)
        return reply.body.decode(errors="replace") if reply.ok else ""

    async def _log(self, job_id: str) -> str | None:
        path = _path(job_id, "session", LOG)
        head = (await self.request("HEAD", path)).check(404)
        if not head.ok:
            return None
        # ARC takes no range that is open at either end.
        size = int(head.headers.get("Content-Length", 0))
        headers = {"Range": f"bytes={size - LOG_BYTES}-{size - 1}"} if size > LOG_BYTES else {}
        reply = await self.request("GET", path, headers=headers, tail=LOG_BYTES)
        return reply.check().body.decode(errors="replace")


def _path(job_id: str, directory: str, name: str) -> str:
    return f"jobs/{quote(job_id, safe='')}/{directory}/{name}"
