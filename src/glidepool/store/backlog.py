"""The events that could not be written to their user logs, in order."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from msgspec import json

from glidepool.model.courier import LogEntry
from glidepool.model.events import Record
from glidepool.store.database import Database

_encode = json.Encoder().encode
_decode_record = json.Decoder(Record).decode


class Backlog:
    def __init__(self, database: Database) -> None:
        self._db = database

    def add(self, entries: Sequence[LogEntry]) -> None:
        rows = [(entry.path, entry.record.at, _encode(entry.record)) for entry in entries]
        self._db.write_many("INSERT INTO backlog VALUES (NULL, ?, ?, ?)", rows)

    def has(self, path: str) -> bool:
        return bool(self._db.value("SELECT 1 FROM backlog WHERE path = ? LIMIT 1", path))

    def logs(self, after: str = "") -> Iterator[str]:
        while after := self._db.value("SELECT min(path) FROM backlog WHERE path > ?", after):
            yield after

    def oldest(self, path: str, most: int) -> list[tuple[int, Record]]:
        query = "SELECT number, record FROM backlog WHERE path = ? ORDER BY number LIMIT ?"
        return [(n, _decode_record(record)) for n, record in self._db.rows(query, path, most)]

    def remove(self, through: dict[str, int]) -> None:
        self._db.write_many("DELETE FROM backlog WHERE path = ? AND number <= ?", through.items())

    def forget(self, before: float) -> None:
        self._db.write("DELETE FROM backlog WHERE at < ?", before)
