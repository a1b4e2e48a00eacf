"""The submit description for a cluster of pilots, and the constraints that select them again."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence

from glidepool.model.batch import PilotJob
from glidepool.sites.htcondor.settings import HTCondorSettings

_STARTED = "(NumJobStarts ?: 0) > 0"
_KEEP_STOPPED = 600
"""Seconds for which the factory can see why a pilot was evicted or held. It then clears itself."""
_KEEP_COMPLETED = 3 * 86400
"""Seconds for which an exit status and a spooled log wait to be collected."""


def describe(settings: HTCondorSettings, prefix: str, jobs: Sequence[PilotJob]) -> str:
    """Each pilot runs `ID.sh`. Their ProcIds are in the order of `jobs`."""
    in_state = "time() - EnteredCurrentStatus"
    stopped = f"{_STARTED} && (JobStatus == 1 || JobStatus == 5) && {in_state} > {_KEEP_STOPPED}"
    elapsed = "time() - (JobCurrentStartExecutingDate ?: EnteredCurrentStatus)"
    overdue = f"JobStatus == 2 && {elapsed} > {math.ceil(settings.walltime)}"
    lines = [
        *_assignments(_launch(prefix) | _resources(settings) | _placement(settings)),
        f"leave_in_queue = JobStatus == 4 && {in_state} < {_KEEP_COMPLETED}",
        "requirements = true",
        "periodic_remove = false",
        *settings.submit_options,
        # These add to what the owner asked for. An evicted job is idle again, and must not match.
        f"requirements = ($(requirements)) && !({_STARTED}) && $(glidepool_nodes)",
        f"periodic_remove = ($(periodic_remove)) || ({stopped}) || ({overdue})",
        "queue glidepool_pilot, glidepool_nodes from (",
        *(f"{job.id} {_keeping_off(job.avoid)}" for job in jobs),
        ")",
    ]
    return "\n".join(lines) + "\n"


def constraint(prefix: str, pilots: Iterable[int] | None = None) -> str:
    """A job id would not do: a schedd whose spool is wiped gives out the same ones again."""
    # A job router's copy of a pilot has all its attributes, and may be in the same queue.
    ours = f'GlidepoolSite =?= "{prefix}" && RoutedFromJobId =?= undefined'
    if pilots is None:
        return ours
    return f"{ours} && member(GlidepoolPilot, {{{','.join(map(str, pilots))}}})"


def _launch(prefix: str) -> dict[str, object]:
    return {
        "universe": "vanilla",
        # As the executable, the script could be copied to where other accounts can read it.
        "executable": "/bin/sh",
        "transfer_executable": "false",
        "arguments": "$(glidepool_pilot).sh",
        "should_transfer_files": "YES",
        "transfer_input_files": "$(glidepool_pilot).sh",
        "transfer_output_files": '""',
        # Not streamed: that drops what is still in the pipe at the exit, the last words.
        "output": "$(glidepool_pilot).out",
        "error": "$(glidepool_pilot).err",
        "want_graceful_removal": "true",
        "notification": "never",
        "batch_name": f"{prefix}-$(glidepool_pilot)",
        "MY.GlidepoolSite": _string(prefix),
        "MY.GlidepoolPilot": "$(glidepool_pilot)",
    }


def _resources(settings: HTCondorSettings) -> dict[str, object]:
    return {
        "request_cpus": settings.cpus,
        "request_memory": settings.memory_mib,
        "request_disk": settings.disk and f"{int(settings.disk)}M",
        "request_gpus": settings.gpus,
        # An HTCondor-CE's router overwrites the requests with these, or with its own defaults.
        "MY.xcount": settings.cpus,
        "MY.maxMemory": settings.memory_mib,
        "MY.maxWallTime": math.ceil(settings.walltime / 60),
        "MY.BatchRuntime": math.ceil(settings.walltime),
    }


def _placement(settings: HTCondorSettings) -> dict[str, object]:
    # condor_submit makes `batch_queue` and `batch_project` attributes only in the grid universe.
    attributes = {
        "MY.BatchQueue": settings.partition,
        "MY.queue": settings.partition,
        "MY.BatchProject": settings.account,
        "MY.QOS": settings.qos,
    }
    quoted = {name: _string(text) for name, text in attributes.items() if text}
    return {"accounting_group": settings.account, **quoted}


def _assignments(commands: dict[str, object]) -> list[str]:
    return [f"{name} = {value}" for name, value in commands.items() if value]


def _keeping_off(nodes: Sequence[str]) -> str:
    names = ", ".join(_string(node) for node in nodes if node.isprintable())
    return f"member(TARGET.Machine, {{{names}}}) =!= true" if names else "true"


def _string(text: str) -> str:
    """An expression for the text, in which neither condor_submit nor the schedd finds a macro."""
    pieces = [_literal(piece) for piece in re.split(r"(\$)", text) if piece]
    return pieces[0] if len(pieces) == 1 else f"strcat({', '.join(pieces)})"


def _literal(text: str) -> str:
    # In a submit file a backslash stands for itself, except before a quote: even the closing one.
    escaped = text.replace('"', '\\"')
    return f'substr("{escaped} ", 0, -1)' if text.endswith("\\") else f'"{escaped}"'
