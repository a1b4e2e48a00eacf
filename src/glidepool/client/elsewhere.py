"""The way to a server on another host that shares the pool's directory."""

from __future__ import annotations

import socket

from glidepool.client.errors import GlidepoolError, NotRunning
from glidepool.model import whereabouts
from glidepool.model.home import Home
from glidepool.model.whereabouts import NoAnswer, Whereabouts


class SilentElsewhere(NotRunning):
    """The server was last on another host, and does not answer from there."""

    def __init__(self, home: Home, record: Whereabouts, failure: NoAnswer | None = None) -> None:
        self.record = record
        self.seems_dead = failure is None or failure.refused
        start = whereabouts.how_to_start(record)
        if failure is None:
            message = f"No pool is running in {home.directory}. It last ran on {record.host}."
        elif failure.refused:
            message = (
                f"The pool in {home.directory} was on {record.host}, where its server has died "
                f"or a firewall hides it ({failure})."
            )
        else:
            message = whereabouts.out_of_reach(home, record, failure)
            start = f"If its server has died: `ssh {record.host} glidepool up`."
        super().__init__(f"{message} {start}")


def connect(home: Home) -> tuple[socket.socket, str] | None:
    """A verified connection and the secret to send on it; None if the server's host is this one."""
    try:
        if (record := whereabouts.elsewhere(home)) is None:
            return None
        if record.state == "stopped":
            raise SilentElsewhere(home, record)
        try:
            channel = whereabouts.dial(home, record)
        except NoAnswer as failure:
            raise SilentElsewhere(home, record, failure) from None
        try:
            with open(home.owner_secret) as file:
                return channel, file.read().strip()
        except OSError:
            channel.close()
            raise
    except OSError as error:
        raise GlidepoolError(
            f"Cannot reach the pool in {home.directory}, which is on another host: "
            f"{error.filename or home.authority}: {error.strerror}."
        ) from None
