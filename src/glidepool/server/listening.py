"""The server's claim on its directory, and its two sockets."""

from __future__ import annotations

import errno
import os
import socket
from contextlib import suppress
from pathlib import Path

from glidepool.model.home import Home
from glidepool.model.settings import Address, PoolSettings
from glidepool.server.children import try_lock

_BACKLOG = 4096
_ANYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}


class CannotStart(Exception):
    pass


class AlreadyRunning(CannotStart):
    pass


def claim(home: Home) -> int:
    """Lock the directory for as long as the returned descriptor is open."""
    os.makedirs(home.directory, 0o700, exist_ok=True)
    os.makedirs(home.logs, 0o700, exist_ok=True)
    lock, host = try_lock(home.lock("server")), socket.gethostname()
    if lock is None:
        with suppress(FileNotFoundError):
            if (holder := Path(home.host).read_text().strip()) not in ("", host):
                raise CannotStart(
                    f"The pool in {home.directory} is running on {holder}. Log in there."
                )
        raise AlreadyRunning(f"The pool in {home.directory} is already running.")
    Path(home.host).write_text(f"{host}\n")
    Path(home.pid).write_text(f"{os.getpid()}\n")
    return lock


def user_socket(home: Home) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with home.socket_address() as address:
        Path(address).unlink(missing_ok=True)
        listener.bind(address)
    listener.listen(_BACKLOG)
    return listener


def pilot_socket(listen: Address, last_port: int | None, has_pilots: bool) -> socket.socket:
    """A port that nobody chose is kept, so that pilots find the server again after a restart."""
    family = socket.AF_INET6 if ":" in listen.host else socket.AF_INET
    port = listen.port or last_port or 0
    try:
        return socket.create_server((listen.host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and port and not listen.port and not has_pilots:
            return pilot_socket(listen, None, has_pilots)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise CannotStart(
            f"Cannot listen on {Address(listen.host, port)}: {cause}. "
            "Choose another address with `listen` under [pool] in pool.toml."
        ) from None


def addresses(settings: PoolSettings, port: int) -> tuple[Address, Address]:
    """Where pilots on other hosts reach the server, and where the local one does."""
    host, advertise = settings.listen.host, settings.advertise
    public = Address(socket.gethostname() if host in _ANYWHERE else host, port)
    if advertise:
        public = Address(advertise.host, advertise.port or port)
    return public, Address(_ANYWHERE.get(host, host), port)
