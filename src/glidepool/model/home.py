"""Where a pool keeps its state."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager


class Home:
    def __init__(self, directory: str | os.PathLike[str] | None = None) -> None:
        state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
        chosen = directory or os.environ.get("GLIDEPOOL_HOME") or f"{state}/glidepool"
        self.directory = os.path.abspath(chosen)
        self.settings = f"{self.directory}/pool.toml"
        self.database = f"{self.directory}/pool.db"
        self.blobs = f"{self.directory}/blobs"
        self.keys = f"{self.directory}/keys"
        self.logs = f"{self.directory}/logs"
        self.pid = f"{self.directory}/server.pid"
        self.host = f"{self.directory}/server.host"

    def lock(self, process: str) -> str:
        """The file that the server, the courier or the local pilot keeps locked while it lives."""
        return f"{self.directory}/{process}.lock"

    def log(self, process: str) -> str:
        return f"{self.logs}/{process}.log"

    @contextmanager
    def socket_address(self) -> Iterator[str]:
        """A name for the server's socket that fits in 108 bytes however deep the directory is."""
        descriptor = os.open(self.directory, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}/server.sock"
        finally:
            os.close(descriptor)
