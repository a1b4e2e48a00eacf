"""Fills a scratch directory with an attempt's inputs."""

from __future__ import annotations

import errno
import os
from functools import partial
from typing import Callable

from .cache import Cache, Download
from .cargo import Cargo
from .errors import AttemptError, blame
from .loop import Workers
from .protocol import Failure, File
from .scratch import FEW_FILES, Scratch, confined
from .transfer import blocks


class Staging:
    """Calls `done` once, with the failure if there was one; at once if the inputs are small."""

    def __init__(
        self,
        cache: Cache,
        workers: Workers,
        scratch: Scratch,
        cargo: Cargo,
        done: Callable[[Failure | None], None],
    ) -> None:
        self._cache, self._workers, self._scratch, self._done = cache, workers, scratch, done
        self._cargo = cargo
        self._links: set[str] = set()
        self._plan: list[tuple[File, bytes | Download | None]] = []
        self._downloads: list[Download] = []
        self._awaited = 0
        """How many downloads must still arrive; 0 once they have, or no longer matter."""
        self._cancelled = False
        self.bytes = 0

    def start(self, files: list[File], cluster: str) -> None:
        self.bytes = sum([file.get("size", 0) for file in files if "link" not in file])
        self._cache.touch(files)
        try:
            self._cargo.restored.update([confined(f["name"]) for f in files if f.get("restored")])
            for file in self._scratch.missing(files):
                self._plan.append((file, self._source(file, cluster)))
            # A shared file system may hang, so links are never made in the loop.
            quick = not self._downloads and len(self._plan) <= FEW_FILES
            quick = quick and not any("link" in file for file, _ in self._plan)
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
                if "link" in file:
                    self._link(file)
                else:
                    self._add(file, source)
            except OSError as error:
                raise blame("input", f"write {file['name']}", error, on_scratch=True) from None

    def _add(self, file: File, source: bytes | Download | None) -> None:
        if self._links:
            self._clear_way(confined(file["name"]))
        if source is None:
            self._scratch.add_directory(file)
            return
        if isinstance(source, bytes):
            self._scratch.add_file(file, [source])
        else:
            self._copy(file, source)
        if "/" in file["name"]:
            name = confined(file["name"])
            self._cargo.note_input(name, f"{self._scratch.path}/{name}")

    def _link(self, file: File) -> None:
        target = file["link"]
        try:
            os.stat(target)
            if file["name"]:
                links = {confined(file["name"]): target}
            else:
                links = {name: os.path.join(target, name) for name in os.listdir(target)}
        except OSError as error:
            raise blame("input", f"use {target} on {os.uname().nodename}", error) from None
        self._cargo.note_link(target)
        for name, source in links.items():
            if name in self._cargo.reserved:
                continue
            self._clear_way(name)
            path = f"{self._scratch.path}/{name}"
            if parent := os.path.dirname(name):
                self._scratch.add_directory({"name": parent, "mode": 0o755})
            if os.path.lexists(path):  # of two inputs with one name, the later wins
                os.unlink(path)
            os.symlink(source, path)
            self._links.add(name)

    def _clear_way(self, name: str) -> None:
        """Nothing may be written through a link, into the user's data."""
        if name in self._links:
            os.unlink(f"{self._scratch.path}/{name}")
            self._links.remove(name)
        while name := os.path.dirname(name):
            if name in self._links:
                raise OSError(errno.EEXIST, f"{name} is a link to data that is used in place")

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
