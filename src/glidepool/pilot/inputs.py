"""Fills a scratch directory with an attempt's inputs."""

from __future__ import annotations

import os
from functools import partial
from typing import Callable

from .cache import Cache, Download
from .errors import AttemptError, blame
from .loop import Workers
from .protocol import Failure, File
from .scratch import FEW_FILES, Scratch
from .transfer import blocks


class Staging:
    """Calls `done` once, with the failure if there was one; at once if the inputs are small."""

    def __init__(
        self,
        cache: Cache,
        workers: Workers,
        scratch: Scratch,
        done: Callable[[Failure | None], None],
    ) -> None:
        self._cache, self._workers, self._scratch, self._done = cache, workers, scratch, done
        self._plan: list[tuple[File, bytes | Download | None]] = []
        self._downloads: list[Download] = []
        self._awaited = 0
        """How many downloads must still arrive; 0 once they have, or no longer matter."""
        self._cancelled = False
        self.bytes = 0

    def start(self, files: list[File], cluster: str) -> None:
        self.bytes = sum([file.get("size", 0) for file in files])
        self._cache.touch(files)
        try:
            for file in self._scratch.missing(files):
                self._plan.append((file, self._source(file, cluster)))
            quick = not self._downloads and len(self._plan) <= FEW_FILES
            if quick:
                self._write()
        except (AttemptError, OSError, ValueError) as error:
            self._fail(error)
            return
        if quick:
            self._done(None)
            return
        pending = [download for download in self._downloads if download.size is None]
        self._awaited = len(pending)
        for download in pending:
            download.waiters.append(self._on_download)
        if not pending:
            self._write_in_thread()

    def cancel(self) -> None:
        self._cancelled = True
        if self._awaited:
            self._finish(None)

    def _source(self, file: File, cluster: str) -> bytes | Download | None:
        if "url" not in file:
            if "digest" not in file and "data" not in file:
                return None
            if (data := self._cache.at_hand(file)) is not None:
                return data
        self._downloads.append(self._cache.acquire(file, cluster))
        return self._downloads[-1]

    def _on_download(self, download: Download) -> None:
        if not self._awaited:
            return
        if failure := download.failure:
            file = next(file for file, source in self._plan if source is download)
            message = f"Cannot fetch {file.get('url', file['name'])}: {failure['message']}"
            self._fail(AttemptError(failure["cause"], message, failure["errno"]))
            return
        self._awaited -= 1
        if not self._awaited:
            self._write_in_thread()

    def _write_in_thread(self) -> None:
        self._workers.submit(self._write, self._finish, self._fail)

    def _write(self) -> None:
        for file, source in self._plan:
            if self._cancelled:
                return
            try:
                if source is None:
                    self._scratch.add_directory(file)
                elif isinstance(source, bytes):
                    self._scratch.add_file(file, [source])
                else:
                    self._copy(file, source)
            except OSError as error:
                raise blame("input", f"write {file['name']}", error, on_scratch=True) from None

    def _copy(self, file: File, download: Download) -> None:
        with open(download.path, "rb", buffering=0) as cached:
            read = partial(os.read, cached.fileno())
            self._scratch.add_file(file, blocks(read, lambda: not self._cancelled))
        if "size" not in file:
            self.bytes += download.size or 0

    def _fail(self, error: Exception) -> None:
        if not isinstance(error, AttemptError):
            error = blame("node", "write the inputs", error)
        self._finish(error.failure)
        if error.failure["cause"] == "node":
            self._cache.trim(0)  # the disk may be full, or the cached files gone

    def _finish(self, failure: Failure | None) -> None:
        self._awaited = 0
        self._cache.release(self._downloads)
        self._done(failure)
