"""Looks, before any job is queued, for the faults that would hold it later."""

from __future__ import annotations

import os
from collections.abc import Iterable

from glidepool.formats.macros import Invalid, Where
from glidepool.formats.macros.source import shown
from glidepool.formats.submit.notes import Notes
from glidepool.model.transfer import is_url

_WORTH_LISTING = 64
"""With this many names to find in one directory, reading it beats asking about each."""

# Programs that the kernel runs with no #! line, and Windows and macOS ones for other machines.
_BINARY_MAGIC = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")


class Files:
    """Asks the file system about each path once. Paths are absolute."""

    def __init__(self, notes: Notes, enabled: bool) -> None:
        self.enabled = enabled
        self._notes = notes
        self._inputs: set[str] = set()
        self._programs: set[str] = set()
        self._directories: dict[str, bool] = {}
        self._sizes: dict[str, int] = {}

    def is_directory(self, path: str) -> bool:
        if path not in self._directories:
            self._directories[path] = os.path.isdir(path)
        return self._directories[path]

    def check_inputs(self, folder: str, names: Iterable[str], where: Where) -> None:
        """Check the files at `folder + name`."""
        names = list(names)
        if len(names) >= _WORTH_LISTING:
            present = _listing(folder)
            names = [name for name in names if name not in present]
        for name in names:
            path = folder + name
            if path in self._inputs:
                continue
            self._inputs.add(path)
            if not os.access(path, os.R_OK):
                state = "cannot be read" if os.path.exists(path) else "does not exist"
                fix = _input_fix(os.path.basename(path))
                cause = f"the input {shown(path)} {state}"
                self._notes.fault(Invalid(cause, fix, where), "input")

    def check_folders(self, paths: Iterable[str], command: str, where: Where) -> None:
        for path in paths:
            if not self.is_directory(path):
                cause = f"the directory {shown(path)} for {command} does not exist"
                self._notes.fault(Invalid(cause, "Create it with mkdir -p", where), command)

    def check_program(self, path: str, where: Where, *, required: bool, run: bool) -> None:
        """`required` is false for a program that need only be on the machine that runs it."""
        if path in self._programs:
            return
        self._programs.add(path)
        try:
            # Without O_NONBLOCK, opening a named pipe would wait for ever.
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                start = file.read(512) or b""
        except OSError as error:
            if required:
                fix = (
                    "Correct the path, which starts from the current directory; for a program "
                    "that is already on the machines, add transfer_executable = false"
                )
                cause = f"cannot read the executable {shown(path)}: {error.strerror}"
                self._notes.fault(Invalid(cause, fix, where), "executable")
            return
        if run and (problem := _script_problem(start)):
            cause, fix = problem
            self._notes.fault(Invalid(f"the executable {shown(path)} {cause}", fix, where), cause)

    def kib(self, path: str) -> int:
        """The size of a file, or of everything in a directory; 0 if there is no such thing."""
        if path not in self._sizes:
            self._sizes[path] = _kib(path)
        return self._sizes[path]


def is_local(name: str) -> bool:
    """Whether a name is that of a file here, and known before the match."""
    return not (is_url(name) or "$$(" in name or name in ("", "/dev/null"))


def _listing(folder: str) -> set[str]:
    try:
        with os.scandir(folder) as entries:
            return {entry.name for entry in entries if not entry.is_symlink()}
    except OSError:
        return set()


def _input_fix(name: str) -> str:
    if "*" in name or "?" in name:
        return "Name each file, or their directory: wildcards work only in queue ... matching"
    if "#" in name:
        return "Move the comment to a line of its own: a # in mid-line is data"
    if " " in name:
        return "Correct the name, and put commas between names"
    return "Correct the name, which starts from initialdir or else the current directory"


def _script_problem(start: bytes) -> tuple[str, str] | None:
    if not start:
        return "is empty", "Save the program to it"
    if start.startswith(b"\xef\xbb\xbf"):
        return "starts with a Windows byte-order mark", "Run dos2unix on it"
    if start.startswith(b"#!"):
        crlf = start.partition(b"\n")[0].endswith(b"\r")
        return ("has Windows line ends", "Run dos2unix on it") if crlf else None
    if start.startswith(_BINARY_MAGIC):
        return None
    return "has no #! line", "Start it with one, such as #!/bin/sh or #!/usr/bin/env python3"


def _kib(path: str, most_files: int = 10_000) -> int:
    """An estimate: a submit does not wait for the whole of a huge tree to be measured."""
    total, pending = 0, [path]
    while pending and most_files:
        most_files -= 1
        current = pending.pop()
        try:
            if os.path.isdir(current) and (current == path or not os.path.islink(current)):
                pending += [os.path.join(current, name) for name in os.listdir(current)]
            else:
                total += os.path.getsize(current)
        except OSError:
            continue
    return -(-total // 1024)
