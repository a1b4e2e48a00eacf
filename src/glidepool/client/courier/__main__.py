"""Run the courier until its server goes away. The next server starts another."""

from __future__ import annotations

import fcntl
import logging
import os
import signal
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import msgspec

from glidepool.client.connection import Connection
from glidepool.client.courier.fetching import fetch_inputs
from glidepool.client.courier.logs import LogWriter
from glidepool.client.courier.outputs import deliver
from glidepool.client.errors import Unreachable
from glidepool.model.courier import Delivery, Fetch, LogBatch, LogReport
from glidepool.model.home import Home

_LAST_WRITE_PATIENCE = 30.0

_log = logging.getLogger(__name__)


class Courier:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._leaving = threading.Event()
        self._failed = False

    def run(self) -> int:
        """Return the exit status, with no write in progress and none able to start."""
        writing = threading.Lock(), threading.Lock(), threading.Lock()
        logs = LogWriter()
        self._start("log", LogReport(), LogBatch, lambda _, batch: logs.write(batch), writing[0])
        self._start("outputs", [], list[Delivery], deliver, writing[1])
        self._start("large-outputs", [], list[Delivery], deliver, writing[2])
        self._start("inputs", [], list[Fetch], fetch_inputs, nullcontext())
        signal.signal(signal.SIGTERM, lambda *_: self._leaving.set())
        self._leaving.wait()
        for lock in writing:
            lock.acquire(timeout=_LAST_WRITE_PATIENCE)
        return int(self._failed)

    def _start(self, *duty: object) -> None:
        threading.Thread(target=self._serve, args=duty, daemon=True).start()

    def _serve(
        self,
        duty: str,
        report: object,
        batch_type: type[object],
        work: Callable[[Connection, Any], object],
        busy: AbstractContextManager[object],
    ) -> None:
        connection, decode = Connection(self._home), msgspec.json.Decoder(batch_type).decode
        try:
            while not self._leaving.is_set():
                body = msgspec.json.encode(report)
                batch = decode(connection.exchange("POST", f"/v1/courier/{duty}", body))
                with busy:
                    report = work(connection, batch)
                del batch  # Or it would take up memory all through the next long poll.
        except Unreachable:
            pass
        except Exception:
            self._failed = True
            _log.exception("The courier failed at its %s duty.", duty)
        finally:
            self._leaving.set()


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", level=logging.INFO)
    home = Home()
    fcntl.flock(os.open(home.lock("courier"), os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX)
    os._exit(Courier(home).run())


if __name__ == "__main__":
    main()
