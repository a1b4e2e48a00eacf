"""Starting and stopping the pool's server on this host."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from glidepool.client.connection import Connection
from glidepool.client.errors import GlidepoolError, Unreachable
from glidepool.model.api import PoolInfo
from glidepool.model.home import Home

if TYPE_CHECKING:
    from subprocess import Popen

_LOCK_HELD = 3
"""The server's exit status when another one has the directory."""
_LOCK_PATIENCE = 30.0
_START_PATIENCE = 300.0
_STOP_PATIENCE = 120.0
_POLL = 0.01


def start(connection: Connection, slots: int | None = None) -> tuple[PoolInfo, bool]:
    """Return the pool once it is ready, and whether this call started it."""
    info, started = _ask(connection), False
    deadline = time.monotonic() + _LOCK_PATIENCE
    while info is None:
        if time.monotonic() > deadline:
            raise GlidepoolError(
                f"Another server holds {connection.home.lock('server')} but does not answer. "
                f"Its process id is in {connection.home.pid}, "
                f"and its log is {connection.home.log('server')}."
            )
        info, started = _launch(connection)
    if slots is not None:
        info = connection.call("PUT", "/v1/pool/slots", {"slots": slots})
    return info, started


def stop(connection: Connection) -> bool:
    """Return once the server's process is gone; False if none was running."""
    info = _ask(connection)
    if info is None:
        return False
    pid = info["pid"]
    with suppress(Unreachable):
        connection.call("POST", "/v1/pool/stop", patience=0)
    connection.close()
    deadline = time.monotonic() + _STOP_PATIENCE
    while _is_alive(pid):
        if time.monotonic() > deadline:
            raise GlidepoolError(
                f"The server (process {pid}) has not stopped after {_STOP_PATIENCE:.0f} seconds. "
                f"Its log is {connection.home.log('server')}; killing it loses no jobs."
            )
        time.sleep(_POLL)
    return True


def _ask(connection: Connection) -> PoolInfo | None:
    try:
        info: PoolInfo = connection.call("GET", "/v1/pool", patience=0)
    except Unreachable:
        return None
    return info


def _launch(connection: Connection) -> tuple[PoolInfo | None, bool]:
    """Run one server until it answers, or until it has given way to another."""
    log = connection.home.log("server")
    server, log_start = _spawn(connection.home)
    deadline = time.monotonic() + _START_PATIENCE
    while server.returncode is None:
        # A rival's answer does not count yet: ours could still take over if the rival stopped.
        if (info := _ask(connection)) and info["pid"] == server.pid:
            return info, True
        if time.monotonic() > deadline:
            raise GlidepoolError(
                f"The server (process {server.pid}) is still starting; its log is {log}."
            )
        time.sleep(_POLL)
    if server.returncode == _LOCK_HELD:
        return _ask(connection), False
    with open(log, errors="replace") as lines:
        lines.seek(log_start)
        complaint = lines.read().strip()
    status = server.returncode
    ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    raise GlidepoolError(f"The pool did not start: {complaint or f'its server {ending}.'}")


def _spawn(home: Home) -> tuple[Popen[bytes], int]:
    """Return the detached server, and where its part of the log begins."""
    import subprocess
    import threading

    try:
        os.makedirs(home.directory, 0o700, exist_ok=True)
        os.makedirs(home.logs, 0o700, exist_ok=True)
        with open(home.log("server"), "ab") as log:
            log_start = log.tell()
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", "glidepool.server"],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd="/",
                env={**os.environ, "GLIDEPOOL_HOME": home.directory},
                start_new_session=True,
            )
    except OSError as error:
        raise GlidepoolError(
            f"Cannot start a pool: {error.filename or home.directory}: {error.strerror}. "
            "GLIDEPOOL_HOME must name a directory that you can write to."
        ) from None
    # Sets `returncode`, and keeps a caller that outlives the server from collecting a zombie.
    threading.Thread(target=server.wait, daemon=True).start()
    return server, log_start


def _is_alive(pid: int) -> bool:
    """A process that has exited is gone, whether or not its parent has noticed."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as status:
            return status.read().rpartition(b") ")[2][:1] != b"Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
