"""A submit file's macros, and their expansion for many jobs at once."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence

from glidepool.formats.macros import Macros, Where
from glidepool.formats.macros.table import DOLLAR, MAX_EXPANSIONS
from glidepool.formats.submit.columns import HOLE, Batch, Column, Numbers
from glidepool.formats.submit.queue import Queue

ARCH = {"x86_64": "X86_64"}.get(os.uname().machine, os.uname().machine)

_COUNTERS = {"process": "proc", "procid": "proc", "step": "step", "row": "row", "itemindex": "row"}
_RELEASE_MACROS = ("opsysandver", "opsysmajorver", "opsysver")


class SubmitMacros(Macros):
    def __init__(self, cwd: str, environ: Mapping[str, str], filename: str) -> None:
        super().__init__(cwd, environ)
        now = time.time()
        year, month, day = time.strftime("%Y %m %d", time.localtime(now)).split()
        self.defaults = dict.fromkeys(_COUNTERS, "0") | {
            "arch": ARCH,
            "cluster": "1",
            "clusterid": "1",
            "day": day,
            "islinux": "1",
            "iswindows": "0",
            "jobid": "$(ClusterId).$(ProcId)",
            "month": month,
            "node": "",
            "opsys": "LINUX",
            "request_cpus": "$(RequestCpus)",
            "request_memory": "$(RequestMemory)",
            "submit_file": filename.replace("$", DOLLAR),
            "submit_time": str(int(now)),
            "vm_memory": "$(request_memory)",
            "vm_vcpus": "$(request_cpus)",
            "year": year,
        }

    def define(self, name: str, text: str, where: Where) -> None:
        if name.startswith(("+", "-")):
            name, text = "MY." + name[1:], text if name[0] == "+" else ""
        super().define(name, text, where)

    def lookup(self, key: str) -> str | None:
        text = super().lookup(key)
        if text is None and key in _RELEASE_MACROS:
            return dict(zip(_RELEASE_MACROS, _release(), strict=True))[key]
        return self.defaults.get(key) if text is None else text


def _release() -> tuple[str, str, str]:
    import platform

    try:
        release = platform.freedesktop_os_release()
    except OSError:
        return "", "", ""
    major, minor = [*re.findall(r"\d+", release.get("VERSION_ID", "")), "0", "0"][:2]
    name = "RedHat" if release["ID"] == "rhel" else release["NAME"].split()[0]
    return name + major, major, str(int(major) * 100 + int(minor))


class _Unbound(Exception):
    """The expansion reads a variable that was not known to matter to it."""

    def __init__(self, column: Column) -> None:
        self.column = column


class _Reread(Exception):
    """What fills a hole could itself be read as a macro, or part of one."""


class Expansion(Macros):
    """Expands text for a batch, leaving a hole wherever its jobs differ.

    A plain reference to a variable becomes that variable's hole. What has to read the variable
    (a function, a default, a macro's name) is worked out once for each distinct input.
    """

    def __init__(
        self, file: SubmitMacros, queue: Queue, positions: Sequence[int], first: int
    ) -> None:
        """`positions` picks among the statement's jobs, which are numbered from `first`."""
        super().__init__(file.cwd, file.environ)
        self.definitions, self.used = file.definitions, file.used
        self.variables = {name.lower(): name for name in queue.variables}
        self.batch = Batch(
            range(first + positions.start, first + positions.stop)
            if isinstance(positions, range)
            else [first + position for position in positions]
        )
        self.node = ""
        self._file, self._queue, self._positions = file, queue, positions
        self._columns: dict[str, Column] = {}
        self._calls: dict[str, str] = {}
        self._row: dict[Column, str] | None = None
        self._random = self._finding_directory = False

    def for_all(self, text: str) -> str:
        if "$" not in text:
            return text.replace(DOLLAR, "$")
        try:
            result = self.expand_within(text)
            if "$" in result and self.batch.columns(result):
                unsettled = re.sub(r"\$\$\(\w*\)", " ", result)
                if re.search(rf"\$\w*(?:\(.*)?{HOLE}", unsettled, re.DOTALL):
                    raise _Reread
            if self.batch.size > 1 and not result.isascii():
                return self._restore_dollars(result)
            return result.replace(DOLLAR, "$")
        except _Reread:
            return self.batch.hole(self._for_each(lambda: self.expand(text)))

    def _restore_dollars(self, text: str) -> str:
        for column in self.batch.columns(text):
            if column.contains(DOLLAR):
                plain = Column([value.replace(DOLLAR, "$") for value in column.values])
                text = text.replace(self.batch.hole(column), self.batch.hole(plain))
        return text.replace(DOLLAR, "$")

    def lookup(self, key: str) -> str | None:
        if key in self.variables:
            self.used.add(key)
        elif key in self.definitions or key not in _COUNTERS:
            text = self._file.lookup(key)
            return self.node if key == "node" and not text else text
        column = self._columns.get(key) or self._columns.setdefault(key, self._column(key))
        if column.constant is not None:
            return column.constant
        if self._row is None:
            return self._hole(column)
        if column not in self._row:
            raise _Unbound(column)
        return self._row[column]

    def replace(self, match: re.Match[str]) -> str:
        replace = super().replace
        plain = match[3] is not None and match[4] is None
        if plain or self._row is not None or self.batch.size == 1:
            return replace(match)
        if self.batch.columns(match[0]):
            raise _Reread
        if match[0] in self._calls:
            return self._calls[match[0]]
        self._random = False
        text = self._hole(self._for_each(lambda: replace(match)))
        if not self._random:
            self._calls[match[0]] = text
        return text

    def directory(self) -> str:
        if self._finding_directory:
            return self.cwd
        self._finding_directory = True
        try:
            names = "$(initialdir:$(iwd))", "$(initial_dir:$(job_iwd))"
            return os.path.join(self.cwd, next(filter(None, map(self.expand_within, names)), ""))
        finally:
            self._finding_directory = False

    def choose(self, count: int) -> int:
        self._random = True
        if self._row is not None and self.batch.procs not in self._row:
            raise _Unbound(self.batch.procs)  # Every job draws for itself.
        return super().choose(count)

    def _hole(self, column: Column) -> str:
        if column.constant is None and column.contains("$"):
            raise _Reread
        return self.batch.hole(column)

    def _for_each(self, expand: Callable[[], str]) -> Column:
        inputs: list[Column] = []
        budget = self._budget

        def compute(*row: str) -> str:
            self._row, self._budget = dict(zip(inputs, row, strict=True)), MAX_EXPANSIONS
            return expand()

        while True:
            try:
                return self.batch.tabulate(inputs, compute)
            except _Unbound as unbound:
                inputs.append(unbound.column)
            finally:
                self._row, self._budget = None, budget

    def _column(self, key: str) -> Column:
        queue, positions, procs = self._queue, self._positions, self.batch.procs
        repeat, whole = queue.repeat, len(positions) == queue.jobs
        if key in self.variables:
            values = queue.variables[self.variables[key]]
            return Column(
                values if whole and repeat == 1 else [values[p // repeat] for p in positions]
            )
        numbers: Sequence[int]
        if _COUNTERS[key] == "proc":
            return procs
        if _COUNTERS[key] == "step":
            numbers = positions if len(queue.indexes) == 1 else [p % repeat for p in positions]
        elif whole and repeat == 1:
            numbers = queue.indexes
        else:
            numbers = [queue.indexes[p // repeat] for p in positions]
        return procs if numbers == procs.numbers else Numbers(numbers)
