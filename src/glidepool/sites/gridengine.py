"""Grid Engine, through `qsub`, `qstat` and `qdel`."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, ClassVar
from xml.etree import ElementTree

from msgspec import Meta

from glidepool.model.batch import BatchPhase, BatchStatus, PilotJob
from glidepool.model.settings import Line
from glidepool.pilot.protocol import leaving_margin
from glidepool.sites.adapter import Context, Pilots, SiteError
from glidepool.sites.queues import QueueAdapter, QueueSettings

Resource = Annotated[str, Meta(pattern=r"\A[\w.-]*\Z")]

# Grid Engine warns the whole process group, with SIGUSR1 at s_rt or before a suspension and with
# SIGUSR2 before a kill. The script gets SIGTERM in their place, as it does everywhere else.
# An exit status of 99 would have the job run again, and one of 100 would hold it in error.
_JOB_SCRIPT = """\
#!/bin/sh
trap '' USR1 USR2
/bin/sh "$SGE_CWD_PATH/{pilot}.sh" &
pilot=$!
trap 'kill -TERM $pilot' TERM USR1 USR2
while wait $pilot; status=$?; kill -0 $pilot 2>/dev/null; do :; done
case $status in 99 | 100) exit 1 ;; *) exit $status ;; esac
"""

# A job's state is a string of these letters, of which the first listed here decides.
_LETTERS: dict[str, tuple[BatchPhase, str]] = {
    "E": ("stuck", "in error"),
    "z": ("ended", "finished"),
    "d": ("running", "being deleted"),
    "s": ("running", "suspended"),
    "S": ("running", "its queue is suspended"),
    "T": ("running", "suspended, as its node is overloaded"),
    "N": ("running", "preempted, and suspended"),
    "P": ("running", "preempted, and suspended"),
    "r": ("running", ""),
    "t": ("running", ""),
    "h": ("stuck", "held"),
    "R": ("stuck", "requeued"),
    "q": ("queued", ""),
    "w": ("queued", ""),
}
_MOST_EXPLAINED = 20
"""`qstat -j` is hard work for the qmaster, and pilots all wait for the same reason."""
_REASON_LENGTH = 500


class GridEngineSettings(QueueSettings, frozen=True, kw_only=True):
    reserved_options: ClassVar[str] = r"-(b|clear|e|j|N|o|r|S|sync|t|verify|wd)"

    parallel_environment: Line = "smp"
    """One that keeps a job's slots on one node. Used if `cpus` is more than 1."""
    memory_resource: Resource = "h_vmem"
    """Requested for each slot. Empty to request no memory."""
    gpu_resource: Resource = "gpu"


class GridEngine(QueueAdapter[GridEngineSettings]):
    settings_type = GridEngineSettings
    accepted = r"^(\d+)$"
    in_doubt = r"(?i)commlib|gdi request|unable to (contact|send)|timeout|timed out"

    def __init__(self, settings: GridEngineSettings, context: Context) -> None:
        if context.prefix[0].isdigit():  # A job's name may not begin with one.
            context = context._replace(prefix=f"gp{context.prefix}")
        super().__init__(settings, context)

    def job_script(self, pilot: int) -> str:
        return _JOB_SCRIPT.format(pilot=pilot)

    def submit_command(self, job: PilotJob) -> str:
        settings = self.settings
        words = ["qsub", "-terse", "-cwd", "-notify"]
        options = {
            "-N": self.name_of(job.id),
            "-o": f"{job.id}.out",
            "-j": "y",
            "-S": "/bin/sh",
            "-b": "n",
            "-r": "n",
            "-w": "e",  # Refuse a job that no queue could ever run.
            "-l": self._resources(job),
            "-q": settings.partition,
            "-A": settings.account,
            "-P": settings.qos,
        }
        words += [word for option in options.items() if option[1] for word in map(str, option)]
        if settings.cpus > 1:
            words += ["-pe", settings.parallel_environment, str(settings.cpus)]
        return shlex.join([*words, *settings.submit_words, f"{job.id}.job"])

    def choices(self, refusal: str) -> tuple[str, str] | None:
        if "unknown queue" in refusal:
            return "partition", "qconf -sql"
        if "parallel environment" in refusal:
            return "parallel_environment", "qconf -spl"
        if "project" in refusal:
            return "qos", "qconf -sprjl"
        return None

    async def survey(self, known: Pilots) -> Mapping[int, BatchStatus]:
        # Naming the user and the states overrides any defaults in sge_qstat files.
        listing = await self.runner.run('qstat -xml -f -ne -s prs -u "$(id -un)"')
        pilots = self.ours(_parse(listing.stdout))
        waiting = [status for status in pilots.values() if status.phase in ("stuck", "queued")]
        waiting.sort(key=lambda status: status.phase != "stuck")
        reasons = await self._reasons([status.batch_id for status in waiting[:_MOST_EXPLAINED]])
        for pilot, status in pilots.items():
            if reason := reasons.get(status.batch_id):
                pilots[pilot] = status._replace(reason=f"{status.reason}: {reason}".lstrip(": "))
        return pilots

    async def cancel(self, pilots: Mapping[int, str]) -> None:
        if not pilots:
            return
        reply = await self.runner.run(shlex.join(["qdel", *pilots.values()]), check=False)
        lines = (reply.stdout + reply.stderr).splitlines()
        fine = r"does not exist|already in deletion|has (deleted|registered the) job"
        if reply.status and not (lines and all(re.search(fine, line) for line in lines)):
            raise SiteError(reply.complaint)

    def _resources(self, job: PilotJob) -> str:
        settings = self.settings
        seconds = math.ceil(settings.walltime)
        # The warning comes only once the pilot should have begun to leave by itself.
        warning = seconds - math.ceil(leaving_margin(seconds) / 2)
        resources = [f"h_rt={seconds}", f"s_rt={warning}"]
        if settings.memory_resource:
            per_slot = math.ceil(settings.memory_mib / settings.cpus)
            resources.append(f"{settings.memory_resource}={per_slot}M")
        if settings.gpus and settings.gpu_resource:
            resources.append(f"{settings.gpu_resource}={settings.gpus}")
        if avoid := [node for node in job.avoid if re.fullmatch(r"[\w.-]+", node)]:
            resources.append(f"hostname=!({'|'.join(avoid)})")
        return ",".join(resources)

    async def _reasons(self, batch_ids: list[str]) -> dict[str, str]:
        if not batch_ids:
            return {}
        # It fails if they have all gone since, which leaves nothing to explain.
        details = await self.runner.run(f"qstat -j {','.join(batch_ids)}", check=False)
        reasons = {}
        for job in re.split(r"(?m)^job_number: *", details.stdout)[1:]:
            labels = ("error reason +\\d+", "scheduling info")
            found = (re.search(rf"(?m)^{label}:(.*(\n[ \t].*)*)", job) for label in labels)
            if (reason := next(filter(None, found), None)) and "is turned off" not in reason[1]:
                reasons[job.split()[0]] = " ".join(reason[1].split())[:_REASON_LENGTH]
        return reasons


def _parse(listing: str) -> Iterator[tuple[str, BatchStatus]]:
    unclear = SiteError(f"cannot understand qstat's output: {listing[:200]!r}")
    try:
        root = ElementTree.fromstring(listing)
    except ElementTree.ParseError:
        raise unclear from None
    if root.tag != "job_info":
        raise unclear
    for holder in root.iter():
        # Jobs that have started are listed under their queue instance, `QUEUE@NODE`.
        node = holder.findtext("name", "").partition("@")[2]
        for job in holder.iterfind("job_list"):
            batch_id, state = job.findtext("JB_job_number", ""), job.findtext("state", "")
            if not batch_id.isdecimal() or not state:
                raise unclear
            phase, reason = _meaning(state, started=bool(node))
            if phase == "running" and "u" in holder.findtext("state", ""):
                phase, reason = "lost", "its node does not answer"
            yield job.findtext("JB_name", ""), BatchStatus(batch_id, phase, reason, node)


def _meaning(state: str, *, started: bool) -> tuple[BatchPhase, str]:
    if not set(state) <= _LETTERS.keys():
        return "running" if started else "stuck", f"state {state}"
    phase, words = next(meaning for letter, meaning in _LETTERS.items() if letter in state)
    return phase, words and f"{words} ({state})"


ADAPTER = GridEngine
