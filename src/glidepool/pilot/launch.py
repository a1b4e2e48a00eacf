"""Starts a job's program with HTCondor's environment, and of the pilot's only what is passed."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import resource
from functools import lru_cache, partial

from . import proc
from .clock import now
from .errors import AttemptError, blame
from .loop import Callback
from .protocol import Run, Scalar
from .scratch import JOB_AD, MACHINE_AD
from .spawn import spawn
from .trees import Tree

_THREAD_COUNTS = (
    "CUBACORES",
    "GOMAXPROCS",
    "JULIA_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "OMP_NUM_THREADS",
    "OMP_THREAD_LIMIT",
    "OPENBLAS_NUM_THREADS",
    "PYTHON_CPU_COUNT",
    "ROOT_MAX_THREADS",
    "TF_LOOP_PARALLEL_ITERATIONS",
    "TF_NUM_THREADS",
)
_NO_GPU = "10000"
"""An index that no GPU has. Some libraries take an empty list to mean all of them."""


def _defaults(passed: dict[str, str], cpus: int) -> dict[str, str]:
    return {
        "PATH": "/usr/local/bin:/usr/bin:/bin",
        "BATCH_SYSTEM": "HTCondor",
        **passed,
        **dict.fromkeys(_THREAD_COUNTS, str(cpus)),
    }


class Launcher:
    def __init__(
        self, pilot_number: int, gpus: list[dict[str, Scalar]], passed: dict[str, str]
    ) -> None:
        self._defaults = lru_cache(maxsize=16)(partial(_defaults, passed))
        self._first_mark, self._serial = pilot_number << proc.SERIAL_BITS, 0
        self._uuids = {gpu["Id"]: f"GPU-{gpu['DeviceUuid']}" for gpu in gpus}
        self._own_mark = resource.getrlimit(proc.MARK_LIMIT)
        self._job_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        self._own_files = self._job_files
        self.null = os.open(os.devnull, os.O_RDWR)

    def pipe(self) -> tuple[int, int] | None:
        """A pipe whose read end may stay open as long as a job runs, if we can spare a descriptor.

        While a job is being spawned, the jobs' open-file limit is in force for all our threads. So
        half of it stays free: past that, we raise our own limit and keep read ends above the old.
        """
        soft, hard = self._job_files
        ours, theirs = os.pipe()
        if ours < soft // 2:
            return ours, theirs
        try:
            self._own_files = (hard, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, self._own_files)
            return fcntl.fcntl(ours, fcntl.F_DUPFD_CLOEXEC, soft), theirs
        except OSError:
            os.close(theirs)
            return None
        finally:
            os.close(ours)

    def launch(
        self, run: Run, scratch: str, stdio: tuple[int, int, int], on_gone: Callback
    ) -> Tree:
        """Start the program in the current directory."""
        program = run["executable"]
        if not program.startswith("/"):
            program = f"{run.get('iwd', scratch)}/{program}"
        environment = self._environment(run, scratch)
        self._serial = (self._serial + 1) % (1 << proc.SERIAL_BITS)
        mark, started = self._first_mark + self._serial, now()
        try:
            self._set_limits((mark, self._own_mark[1]), self._job_files)
            pid = spawn([program, *run["arguments"]], environment, stdio)
        except (OSError, ValueError) as error:
            raise _explain(run["executable"], program, error) from None
        finally:
            self._set_limits(self._own_mark, self._own_files)
        return Tree(pid, mark, started, on_gone)

    def _set_limits(self, mark: tuple[int, int], files: tuple[int, int]) -> None:
        if mark[1] == resource.RLIM_INFINITY:
            resource.setrlimit(proc.MARK_LIMIT, mark)
        if self._own_files != self._job_files:
            resource.setrlimit(resource.RLIMIT_NOFILE, files)

    def _environment(self, run: Run, scratch: str) -> dict[str, str]:
        gpus = run.get("gpus", ())
        visible = ",".join(gpus) or _NO_GPU
        return {
            **self._defaults(run["cpus"]),
            "TMPDIR": scratch,
            "TMP": scratch,
            "TEMP": scratch,
            "APPTAINER_CACHEDIR": scratch,
            "SINGULARITY_CACHEDIR": scratch,
            **run["environment"],
            # These come last: `getenv` in a job submitted by a job would bring stale ones.
            "_CONDOR_SCRATCH_DIR": scratch,
            "_CONDOR_JOB_IWD": run.get("iwd", scratch),
            "_CONDOR_JOB_AD": f"{scratch}/{JOB_AD}",
            "_CONDOR_MACHINE_AD": f"{scratch}/{MACHINE_AD}",
            "_CONDOR_SLOT": run["slot"],
            "_CONDOR_AssignedGPUs": visible,
            "CUDA_VISIBLE_DEVICES": visible,
            "GPU_DEVICE_ORDINAL": visible,
            "NVIDIA_VISIBLE_DEVICES": ",".join([self._uuids.get(g, g) for g in gpus]) or "none",
        }


def _explain(name: str, path: str, error: Exception) -> AttemptError:
    problem = blame("exec", f"execute {name}", error)
    failure = problem.failure
    if failure["errno"] == errno.ENOEXEC:
        failure["message"] += ". A script needs a first line such as #!/bin/sh"
    elif failure["errno"] == errno.ENOENT:
        with contextlib.suppress(OSError), open(path, "rb") as file:
            first = file.readline(256).rstrip(b"\n").decode(errors="replace")
            if first.endswith("\r") and first.startswith("#!"):
                failure["message"] += ". It has Windows line ends"
            else:
                needed = repr(first[2:].strip()) if first.startswith("#!") else "its loader"
                failure["message"] += f". The file exists, but this node lacks {needed}"
    return problem
