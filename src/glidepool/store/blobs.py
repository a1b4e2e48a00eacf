"""Files' contents, by owner and SHA-256: small ones in the database, large ones beside it."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress

from glidepool.store.database import Database

_UNUSED = "NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob_uses.digest = blobs.digest)"


class WrongDigest(Exception):
    pass


class Upload:
    """A large blob on its way in. Its methods block, and touch only files."""

    def __init__(self, incoming: str, path: str) -> None:
        self._path = path
        descriptor, self._temporary = tempfile.mkstemp(dir=incoming)
        self._file = os.fdopen(descriptor, "wb")
        self._hash = hashlib.sha256()

    def write(self, block: bytes | bytearray) -> None:
        self._hash.update(block)
        self._file.write(block)

    def sync(self) -> None:
        if self._hash.hexdigest() != os.path.basename(self._path):
            raise WrongDigest
        self._file.flush()
        os.fsync(self._file.fileno())

    def publish(self) -> None:
        """Call `Blobs.add` straight after, so that no collection of an old copy comes between."""
        directory = os.path.dirname(self._path)
        if not os.path.isdir(directory):
            os.makedirs(directory, exist_ok=True)
            _sync_directory(os.path.dirname(directory))
        os.rename(self._temporary, self._path)
        _sync_directory(directory)

    def close(self) -> None:
        with suppress(OSError):  # A full disk fails the last flush too, and has been reported.
            self._file.close()
        with suppress(FileNotFoundError):
            os.unlink(self._temporary)


class Blobs:
    def __init__(self, database: Database, directory: str) -> None:
        self._db, self._directory = database, directory
        self._incoming = f"{directory}/.incoming"
        self._doomed: list[tuple[str, str]] = []
        shutil.rmtree(self._incoming, ignore_errors=True)
        os.makedirs(self._incoming, 0o700, exist_ok=True)

    def path(self, owner: str, digest: str) -> str:
        return f"{self._directory}/{owner}/{digest}"

    def has(self, owner: str, digest: str) -> bool:
        return bool(
            self._db.value("SELECT 1 FROM blobs WHERE owner = ? AND digest = ?", owner, digest)
        )

    def small(self, owner: str, digest: str) -> bytes | None:
        query = "SELECT data FROM blobs WHERE owner = ? AND digest = ?"
        data: bytes | None = self._db.value(query, owner, digest)
        return data

    def promise(self, owner: str, digest: str, now: float) -> bool:
        """If the blob is here, keep it for a while for someone who is about to use it."""
        statement = (
            "UPDATE blobs SET touched = ?, promised = promised + 1 WHERE owner = ? AND digest = ?"
        )
        return bool(self._db.write(statement, now, owner, digest).rowcount)

    def add(self, owner: str, digest: str, data: bytes | None, now: float) -> None:
        """Without data, its upload must be published."""
        if not self.promise(owner, digest, now):
            self._db.write("INSERT INTO blobs VALUES (?, ?, ?, 1, ?)", owner, digest, now, data)

    def upload(self, owner: str, digest: str) -> Upload:
        return Upload(self._incoming, self.path(owner, digest))

    def use_as_inputs(self, cluster: int, digests: Iterable[str]) -> None:
        rows = [(cluster, digest) for digest in digests]
        self._db.write_many("INSERT OR IGNORE INTO blob_uses VALUES (?, -1, ?)", rows)

    def use_as_outputs(self, owner: str, cluster: int, proc: int, digests: Iterable[str]) -> None:
        for digest in digests:
            self._db.write(
                "INSERT OR IGNORE INTO blob_uses VALUES (?, ?, ?)", cluster, proc, digest
            )
            statement = (
                "UPDATE blobs SET promised = max(promised - 1, 0) WHERE owner = ? AND digest = ?"
            )
            self._db.write(statement, owner, digest)

    def release_inputs(self, cluster: int) -> None:
        """They stay until `collect`, since the next submit often sends the same files."""
        self._db.write("DELETE FROM blob_uses WHERE cluster = ?", cluster)

    def release_outputs(self, cluster: int, proc: int) -> None:
        """They go at once, since home directories are small."""
        of_job = "FROM blob_uses WHERE cluster = ? AND proc = ?"
        if digests := self._db.rows(f"SELECT digest {of_job}", cluster, proc):
            self._db.write(f"DELETE {of_job}", cluster, proc)
        for (digest,) in digests:
            owners = (
                f"SELECT owner, digest FROM blobs WHERE digest = ? AND NOT promised AND {_UNUSED}"
            )
            self._delete(self._db.rows(owners, digest))

    def collect(self, untouched_since: float) -> None:
        query = f"SELECT owner, digest FROM blobs WHERE touched < ? AND {_UNUSED} LIMIT 5000"
        self._delete(self._db.rows(query, untouched_since))

    def unlink_deleted(self) -> None:
        """Call after a commit: a file must outlive the row that names it."""
        doomed, self._doomed = self._doomed, []
        for owner, digest in doomed:
            if not self.has(owner, digest):
                with suppress(FileNotFoundError):
                    os.unlink(self.path(owner, digest))

    def _delete(self, blobs: list[tuple[str, str]]) -> None:
        self._db.write_many("DELETE FROM blobs WHERE owner = ? AND digest = ?", blobs)
        self._doomed += blobs


def _sync_directory(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
