"""Which files belong to which jobs: inputs as they were read, outputs not yet delivered, tails."""

from __future__ import annotations

from collections.abc import Mapping

from msgspec import json

from glidepool.model.api import Input
from glidepool.model.courier import Delivery
from glidepool.store.blobs import Blobs
from glidepool.store.checkpoints import Checkpoints
from glidepool.store.database import Database

_encode = json.Encoder().encode
_decode_input = json.Decoder(Input).decode


def digests_in(inputs: Mapping[str, Input]) -> set[str]:
    files = (file for input in inputs.values() for file in input.get("files", ()))
    return {file["digest"] for file in files if "digest" in file}


class JobFiles:
    def __init__(self, database: Database, blobs: Blobs) -> None:
        self._db, self._blobs = database, blobs
        self.checkpoints = Checkpoints(database, blobs)

    def add_inputs(self, cluster: int, round: int, inputs: Mapping[str, Input]) -> None:
        rows = [(cluster, round, path, _encode(input)) for path, input in inputs.items()]
        self._db.write_many("REPLACE INTO inputs VALUES (?, ?, ?, ?)", rows)
        self._blobs.use_as_inputs(cluster, digests_in(inputs))

    def input(self, cluster: int, round: int, path: str) -> Input | None:
        query = "SELECT input FROM inputs WHERE cluster = ? AND round = ? AND path = ?"
        stored = self._db.value(query, cluster, round, path)
        return stored and _decode_input(stored)

    def drop_inputs(self, cluster: int) -> None:
        self._db.write("DELETE FROM inputs WHERE cluster = ?", cluster)
        self._blobs.release_inputs(cluster)

    def add_delivery(self, owner: str, delivery: Delivery) -> None:
        job = delivery.cluster, delivery.proc
        self._db.write("REPLACE INTO deliveries VALUES (?, ?, ?)", *job, _encode(delivery))
        large = {out.digest for out in delivery.outputs if out.digest and out.data is None}
        self._blobs.use_as_outputs(owner, *job, large)

    def delivery(self, cluster: int, proc: int) -> bytes:
        """As JSON, which is how the courier wants it."""
        query = "SELECT delivery FROM deliveries WHERE cluster = ? AND proc = ?"
        delivery: bytes = self._db.value(query, cluster, proc)
        return delivery

    def drop_deliveries(self, jobs: list[tuple[int, int]]) -> None:
        self._db.write_many("DELETE FROM deliveries WHERE cluster = ? AND proc = ?", jobs)
        for job in jobs:
            self._blobs.release_outputs(*job)

    def add_tail(
        self, attempt: tuple[int, int, int], stream: str, skipped: int, text: bytes
    ) -> None:
        self._db.write(
            "REPLACE INTO tails VALUES (?, ?, ?, ?, ?, ?)", *attempt, stream, skipped, text
        )

    def tail(self, attempt: tuple[int, int, int], stream: str) -> tuple[int, bytes]:
        """How many bytes were not kept, and those that were."""
        rows = self._db.rows(
            "SELECT skipped, text FROM tails WHERE (cluster, proc, attempt, stream) = (?, ?, ?, ?)",
            *(*attempt, stream),
        )
        tail: tuple[int, bytes] = rows[0] if rows else (0, b"")
        return tail
