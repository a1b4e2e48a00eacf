"""Which of a job's settings Glidepool does not act on."""

from __future__ import annotations

from glidepool.formats.submit.job import Job
from glidepool.formats.submit.rules.requirements import url_schemes
from glidepool.formats.submit.rules.simple import NOT_HONOURED

# Going by attribute also catches what is set with +Name.
_CHANGES_RESULT = {
    "containerimage": "jobs do not run in containers",
    "dockerimage": "jobs do not run in containers",
    "singularityimage": "jobs do not run in containers",
    "isnoopjob": "the job would run",
    "outputdestination": "outputs come back only to the submit directory",
    "publicinputfiles": "list these files in transfer_input_files",
    "remoteiwd": "a job starts in its scratch directory or its initialdir",
    "successcheckpointexitcode": "the job would end at its first checkpoint",
    "wantparallelscheduling": "each job runs on one machine",
}
_IGNORED = {
    *(name.lower() for commands in NOT_HONOURED.values() for name in commands.values()),
    *("accountinggroup", "jobnotification", "jobstarterlog", "dagmannodeslog"),
    *("x509userproxy", "scitokensfile", "holdkillsig", "removekillsig"),
}
_OFF = ("false", "undefined", '""')


def report_unsupported(job: Job) -> None:
    def lacks(name: str, message: str, changes_result: bool = True) -> None:
        job.notes.lacks(job.origin(name), message, changes_result)

    if job.universe not in ("vanilla", "docker", "container"):
        lacks("JobUniverse", f"the {job.universe} universe is not supported: only vanilla jobs run")
    for key, (_, source, setting) in job.attributes.items():
        if setting is None or source in _OFF or (key, source) == ("jobnotification", "0"):
            continue
        if key in _CHANGES_RESULT:
            lacks(key, f"{setting.name} is not supported: {_CHANGES_RESULT[key]}")
        elif key == "transformonevict":
            lacks(key, "a job is not retried with a larger request", False)
        elif key in _IGNORED:
            lacks(key, f"{setting.name} has no effect", False)
    if job.source("WhenToTransferOutput") == '"ON_EXIT_OR_EVICT"':
        message = "ON_EXIT_OR_EVICT acts as ON_EXIT: an evicted job starts afresh"
        lacks("WhenToTransferOutput", message, False)
    for scheme in url_schemes(job, "TransferInput"):
        if scheme.lower() not in ("http", "https"):
            lacks(
                "TransferInput", f"{scheme}:// inputs are not supported: use http, https or a path"
            )
    if url_schemes(job, "TransferOutputRemaps"):
        lacks("TransferOutputRemaps", "an output cannot be sent to a URL")
