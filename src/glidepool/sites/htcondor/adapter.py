"""Submitting, finding and removing pilots. See docs/sites/htcondor.md."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

from glidepool.model.batch import BatchStatus, PilotJob
from glidepool.sites.adapter import Context, Pilots, Refused, SiteError
from glidepool.sites.htcondor.description import constraint, describe
from glidepool.sites.htcondor.listing import ATTRIBUTES, JobAd, State, parse_ads, status_of
from glidepool.sites.htcondor.logs import Logs
from glidepool.sites.htcondor.settings import HTCondorSettings
from glidepool.sites.htcondor.tools import NOT_RUN, Tools
from glidepool.sites.spool import ShellAdapter

_SUBMITTED = re.compile(r"^(\d+)\.0 - \1\.(\d+)$", re.MULTILINE)
_NEVER_CONNECTED = re.compile(r"Failed to connect to (local )?queue manager|Can't find address")
_NONE_MATCHED = re.compile(r"^(Total for query: )?0 jobs;", re.MULTILINE)


class HTCondor(ShellAdapter[HTCondorSettings]):
    settings_type = HTCondorSettings

    def __init__(self, settings: HTCondorSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._tools = Tools(settings, self.spool)
        self._logs = Logs(settings, context.prefix, self._tools, self.spool)

    async def submit(self, jobs: Sequence[PilotJob]) -> Mapping[int, str | Refused]:
        if not jobs:
            return {}
        description = f"{jobs[0].id}.submit"
        files = {f"{job.id}.sh": job.script for job in jobs}
        spent = [description, *(files if self.settings.schedd else ())]
        files[description] = describe(self.settings, self.context.prefix, jobs).encode()
        submit = self._tools.command("submit", "-terse", description)
        done = await self._tools.run(
            f"{submit}; status=$?; rm -f {' '.join(spent)}; exit $status", files
        )
        pilots = [job.id for job in jobs]
        queued = _SUBMITTED.search(done.stdout)
        if not done.status and queued and int(queued[2]) + 1 == len(jobs):
            return {pilot: f"{queued[1]}.{proc}" for proc, pilot in enumerate(pilots)}
        # It can fail after the schedd has taken the jobs, so the queue has the last word.
        unsent = done.status == NOT_RUN or _NEVER_CONNECTED.search(done.stderr)
        if not queued and done.status and (unsent or not await self._query(pilots)):
            return dict.fromkeys(pilots, Refused(done.complaint))
        raise SiteError(f"condor_submit did not confirm the pilots: {done.complaint}")

    async def survey(self, known: Pilots) -> Mapping[int, BatchStatus]:
        found: dict[int, BatchStatus] = {}
        for ad in await self._query():
            pilot = ad.glidepool_pilot
            if pilot not in found or ad.batch_id == known.get(pilot):
                found[pilot] = status_of(ad, spooling_limit=2 * self.settings.command_timeout)
        return found

    async def cancel(self, pilots: Mapping[int, str]) -> None:
        # Removing a job discards its output, so one that has completed waits to be forgotten.
        await self._remove(pilots, (State.REMOVED, State.COMPLETED), self._logs.peeking(pilots))

    async def read_logs(self, pilots: Pilots) -> Mapping[int, str]:
        return await self._logs.read(pilots)

    async def forget(self, pilots: Pilots) -> None:
        await self._remove(pilots, (State.REMOVED,))
        await super().forget(pilots)

    async def credential_expiry(self) -> float | None:
        return await self._tools.credentials.expiry()

    async def _query(self, pilots: Collection[int] | None = None) -> list[JobAd]:
        # Without -allusers, a credential that maps to another account would see an empty queue.
        selection = ("-allusers", "-constraint", constraint(self.context.prefix, pilots))
        listing = self._tools.command("q", *selection, "-json", "-attributes", ATTRIBUTES)
        totals = self._tools.command("q", *selection, "-totals")
        # For no jobs, -json prints nothing at all. Silence proves nothing, so ask for the count.
        done = await self._tools.run(
            f'ads=$({listing}) || exit\nif [ "$ads" ]; then printf %s "$ads"; else {totals}; fi'
        )
        if done.status:
            raise SiteError(f"condor_q failed: {done.complaint}")
        return [] if _NONE_MATCHED.search(done.stdout) else parse_ads(done.stdout)

    async def _remove(
        self, pilots: Collection[int], spared: Collection[State], first: str = ""
    ) -> None:
        if not pilots:
            return
        clauses = [constraint(self.context.prefix, pilots), *(f"JobStatus != {s}" for s in spared)]
        remove = self._tools.command("rm", "-constraint", " && ".join(clauses))
        done = await self._tools.run(f"{first}\n{remove}")
        # It fails in the same words whether the jobs have gone or it may not remove them.
        if done.status and any(ad.job_status not in spared for ad in await self._query(pilots)):
            raise SiteError(f"condor_rm failed: {done.complaint}")
