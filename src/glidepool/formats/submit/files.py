"""Looks, before any job is queued, for the faults that would hold it later."""

from __future__ import annotations

import os
from collections.abc import Iterable

from glidepool.formats.macros import Invalid, Where
from glidepool.formats.macros.source import shown
from glidepool.formats.macros.values import comment_fix
from glidepool.formats.submit.notes import Notes
from glidepool.formats.submit.shared import SharedPaths
from glidepool.model.transfer import is_url

_WORTH_LISTING = 64
"""With this many names to find in one directory, reading it beats asking about each."""

# Programs that the kernel runs with no #! line, and Windows and macOS ones for other machines.
_BINARY_MAGIC = (b"\x7fELF", b"MZ", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe")
_SIF_MAGIC, _SIF_MAGIC_OFFSET = b"SIF_MAGIC", 32


class Files:
    """Asks the file system about each path once, and never about a shared one. Paths are absolute.

    `is_directory`, `check_folders` and `check_writable` also serve the user log, which is this
    host's wherever it is, so their callers leave the shared paths out.
    """

    def __init__(self, notes: Notes, enabled: bool, shared: SharedPaths) -> None:
        self.enabled, self.shared = enabled, shared
        self._notes = notes
        self._inputs: dict[str, set[str]] = {}
        self._checked: set[tuple[str, str]] = set()
        self._directories: dict[str, bool] = {}
        self._sizes: dict[str, int] = {}

    def is_directory(self, path: str) -> bool:
        if path not in self._directories:
            self._directories[path] = os.path.isdir(path)
        return self._directories[path]

    def check_inputs(self, folder: str, names: Iterable[str], where: Where) -> None:
        """Check the files at `folder + name`."""
        seen = self._inputs.setdefault(folder, set())
        fresh = [name for name in self.shared.unshared(names, folder) if name not in seen]
        seen.update(fresh)
        if missing := _missing(folder, fresh):
            path = folder + missing[0]
            if os.path.exists(path):
                cause, fix = f"the input {shown(path)} cannot be read", "Mend its permissions"
            else:
                cause, fix = f"the input {shown(path)} {self._absent()}", _input_fix(path)
            self._notes.fault(Invalid(cause, fix, where), "input", len(missing))

    def _absent(self) -> str:
        if not self.shared:
            return "does not exist"
        return f"does not exist here, and no site shares it (they share {self.shared.listing()})"

    def check_credential(self, path: str, command: str, where: Where) -> None:
        """It is read on this host, even if its directory is shared."""
        if not self._is_new("credential", path):
            return
        try:
            _start_of(path)
        except OSError as error:
            cause = f"cannot read the credential {shown(path)} for {command}: {error.strerror}"
            fix = _shell_fix(path) or "Obtain the credential first, or correct the path"
            self._notes.fault(Invalid(cause, fix, where), command)

    def check_image(self, path: str, where: Where) -> None:
        if self.shared.covering(path) or not self._is_new("image", path) or self.is_directory(path):
            return
        try:
            if _start_of(path).startswith(_SIF_MAGIC, _SIF_MAGIC_OFFSET):
                return
            cause, fix = "is neither a SIF file nor a directory", "Make one with apptainer build"
        except FileNotFoundError:
            cause = self._absent()
            fix = _shell_fix(path) or "Correct the path; for a registry's, write docker://NAME"
        except OSError as error:
            cause, fix = f"cannot be read: {error.strerror}", "Mend that"
        self._notes.fault(Invalid(f"the image {shown(path)} {cause}", fix, where), "image")

    def check_environment(self, path: str, where: Where) -> None:
        if not self.shared.covering(path) and not self.is_directory(path):
            fault = "is not a directory" if os.path.exists(path) else self._absent()
            fix = _shell_fix(path) or (
                "Name its top directory; if only a site has it, add that to the site's shared_paths"
            )
            error = Invalid(f"the environment {shown(path)} {fault}", fix, where)
            self._notes.fault(error, "environment")

    def _is_new(self, role: str, path: str) -> bool:
        new = (role, path) not in self._checked
        self._checked.add((role, path))
        return new

    def check_folders(self, paths: Iterable[str], command: str, where: Where) -> None:
        fresh = [path for path in dict.fromkeys(paths) if path not in self._directories]
        if missing := [path for path in fresh if not self.is_directory(path)]:
            cause = f"the directory {shown(missing[0])} for {command} does not exist"
            fix = _shell_fix(missing[0] + "/") or "Create it with mkdir -p"
            if self.shared.covering(missing[0]):
                fix = "That file is written on this host, not at the site: name a directory here"
            self._notes.fault(Invalid(cause, fix, where), command, len(missing))

    def check_writable(self, path: str, command: str, where: Where) -> None:
        folder = os.path.dirname(path)
        if os.path.isdir(path):
            cause, fix = f"{command} is the directory {shown(path)}", "Name a file in it"
        elif self.is_directory(folder) and not (
            os.access(folder, os.W_OK) or os.access(path, os.W_OK)
        ):
            cause, fix = f"you cannot write {command} to {shown(path)}", "Choose another place"
        else:
            return
        self._notes.fault(Invalid(cause, fix, where), command)

    def check_program(self, path: str, where: Where, *, required: bool, run: bool) -> None:
        """`required` is false for a program that need only be on the machine that runs it."""
        if self.shared.covering(path) or not self._is_new("executable", path):
            return
        try:
            start = _start_of(path)
        except OSError as error:
            if required:
                cause = f"cannot read the executable {shown(path)}: {error.strerror}"
                self._notes.fault(Invalid(cause, _program_fix(path), where), "executable")
            return
        if run and (problem := _script_problem(start)):
            cause, fix = problem
            self._notes.fault(Invalid(f"the executable {shown(path)} {cause}", fix, where), cause)

    def kib(self, path: str) -> int:
        """The size of a file, or of everything in a directory; 0 if there is no such thing."""
        if path not in self._sizes:
            self._sizes[path] = 0 if self.shared.covering(path) else _kib(path)
        return self._sizes[path]


def is_local(name: str) -> bool:
    """Whether a name is that of a file here, and known before the match."""
    return not (is_url(name) or "$$(" in name or name in ("", "/dev/null"))


def _start_of(path: str) -> bytes:
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        return file.read(512) or b""


def _missing(folder: str, names: list[str]) -> list[str]:
    is_link = _listing(folder) if folder and len(names) >= _WORTH_LISTING else None
    if is_link is None:
        return [name for name in names if not os.access(folder + name, os.R_OK)]
    return [
        name
        for name in names
        if name not in is_link or (is_link[name] and not os.access(folder + name, os.R_OK))
    ]


def _listing(folder: str) -> dict[str, bool] | None:
    """Whether each entry is a symbolic link."""
    try:
        with os.scandir(folder) as entries:
            return {".": False, "..": False} | {entry.name: entry.is_symlink() for entry in entries}
    except OSError:
        return None


def _shell_fix(path: str) -> str | None:
    """For a path that was written as if a shell would read it."""
    if "/~/" in path or "/$HOME/" in path or "/${HOME}/" in path:
        return "Write $ENV(HOME) for your home directory: no shell reads this path"
    return "Remove the quotes" if path.endswith(('"', "'")) else comment_fix(os.path.basename(path))


def _program_fix(path: str) -> str:
    from shutil import which

    if fix := _shell_fix(path):
        return fix
    if " " in (name := os.path.basename(path)):
        return "Name only the program here, and put the other words in arguments"
    if installed := which(name):
        return f"For the installed one, write {installed} and add transfer_executable = false"
    return (
        "Correct the path, which starts from the current directory; for a program "
        "that is already on the machines, add transfer_executable = false"
    )


def _input_fix(path: str) -> str:
    name = os.path.basename(path)
    if "*" in name or "?" in name:
        return "Name each file, or their directory: wildcards work only in queue ... matching"
    if fix := _shell_fix(path):
        return fix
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
