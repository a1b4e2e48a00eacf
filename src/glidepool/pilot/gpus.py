"""Finds NVIDIA GPUs, and describes them as `condor_gpu_discovery` does."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import shutil
import socket
from itertools import islice

from .errors import PilotError
from .log import log
from .protocol import Scalar

_FIELDS = ("index", "uuid", "pci.bus_id", "memory.total", "ecc.mode.current", "driver_version")
Gpu = dict[str, Scalar]


def take(wanted: int | None) -> list[Gpu]:
    """Up to so many GPUs; by default all that there are."""
    if wanted is None:
        return discover()
    if wanted == 0:
        return []
    found = discover()
    if not found:
        raise PilotError(f"This pilot was to have GPUs, but finds none: {_why_none()}.")
    if len(found) <= wanted and "CUDA_VISIBLE_DEVICES" in os.environ:
        return found
    # Nobody has said which are ours, so keep off those that other pilots have chosen.
    if not (free := list(islice(filter(_claim, found), wanted))):
        raise PilotError("This pilot was to have GPUs, but other pilots have all of this node's.")
    return free


def _claim(gpu: Gpu) -> bool:
    """An abstract socket is a lock that needs no file, and goes with its process."""
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(f"\0glidepool-{os.getuid()}-gpu-{gpu['DeviceUuid']}")
        except OSError as error:
            return error.errno != errno.EADDRINUSE
        lock.detach()
    return True


def _why_none() -> str:
    if not shutil.which("nvidia-smi"):
        return "nvidia-smi is not on PATH"
    if _query(_FIELDS):
        return f"CUDA_VISIBLE_DEVICES is {os.environ.get('CUDA_VISIBLE_DEVICES')!r}"
    said = _nvidia_smi("-L").strip()
    return f"nvidia-smi says {said[:200]!r}" if said else "nvidia-smi does not answer"


def discover() -> list[Gpu]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible == "" or not shutil.which("nvidia-smi"):
        return []
    # Drivers before 510 do not know `compute_cap`, and refuse the whole query.
    rows = _query((*_FIELDS, "compute_cap", "name")) or _query((*_FIELDS, "name"))
    if not rows:
        log("nvidia-smi lists no GPUs")
        return []
    cuda = re.search(r"CUDA (?:UMD )?Version *: *(\d+)\.(\d+)", _nvidia_smi())
    shared: Gpu = {}
    if cuda:
        shared["DriverVersion"] = float(f"{cuda[1]}.{cuda[2]}")
        shared["MaxSupportedVersion"] = int(cuda[1]) * 1000 + int(cuda[2]) * 10
    return [{**_describe(row), **shared} for row in _select(rows, visible)]


def _nvidia_smi(*arguments: str) -> str:
    import subprocess

    try:
        return subprocess.run(
            ["nvidia-smi", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=30,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def _query(fields: tuple[str, ...]) -> list[dict[str, str]]:
    text = _nvidia_smi(f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits")
    rows = [dict(zip(fields, line.split(", ", len(fields) - 1))) for line in text.splitlines()]
    return [row for row in rows if len(row) == len(fields) and row["uuid"].startswith("GPU-")]


def _select(rows: list[dict[str, str]], visible: str | None) -> list[dict[str, str]]:
    """As CUDA reads the list: indexes or the starts of UUIDs, up to the first that is neither."""
    if visible is None:
        return rows
    chosen = []
    for entry in map(str.strip, visible.split(",")):
        by_uuid = entry.startswith("GPU-")
        named = [
            r for r in rows if (r["uuid"].startswith(entry) if by_uuid else r["index"] == entry)
        ]
        if len(named) != 1 or named[0] in chosen:
            break
        chosen += named
    return chosen


def _describe(row: dict[str, str]) -> Gpu:
    gpu: Gpu = {
        "Id": row["uuid"][:12],
        "DeviceUuid": row["uuid"][4:],
        "DeviceName": row["name"].strip(),
        "DevicePciBusId": row["pci.bus_id"][-12:],
        "ECCEnabled": row["ecc.mode.current"] == "Enabled",
        "NvidiaDriver": row["driver_version"],
    }
    # What a device does not report reads "[N/A]", and stays undefined.
    with contextlib.suppress(ValueError):
        gpu["GlobalMemoryMb"] = int(row["memory.total"])
    with contextlib.suppress(ValueError):
        gpu["Capability"] = float(row.get("compute_cap", ""))
    return gpu
