"""The queue statement: how many jobs, and the items that tell them apart."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from glidepool.formats.macros import Invalid, Lines, Macros, Statement
from glidepool.formats.macros.source import read_file, read_output, require_text, shown
from glidepool.formats.macros.values import as_boolean, comment_fix, split_list, to_integer
from glidepool.formats.submit.items import Table, item_lines
from glidepool.formats.submit.notes import Notes

MAX_JOBS = 10_000_000

_FORMS = "Write queue [COUNT] [NAME, ... in (LIST) | from FILE | matching PATTERN]"


class Queue(NamedTuple):
    repeat: int
    """Jobs for each item."""
    indexes: Sequence[int]
    """Each item's place in the list, before any slice was taken."""
    variables: dict[str, Sequence[str]]
    """By name, as it was spelt: the value for each item."""

    @property
    def jobs(self) -> int:
        return self.repeat * len(self.indexes)


def queue_arguments(line: str) -> str | None:
    """What follows the keyword, if the line is a queue statement."""
    keyword, *rest = line.split(None, 1) or [""]
    return "".join(rest) if keyword.lower() in ("queue", "iterate") else None


def parse_queue(text: str, statement: Statement, macros: Macros, notes: Notes) -> Queue:
    text = macros.expand(text).strip()
    if not text or text.isdigit():
        return Queue(_count(text), range(1), {})
    keyword = re.search(r"(?:^|(?<=\s))(in|from|matching)(?=[\s(]|$)", text, re.IGNORECASE)
    if not keyword:
        return Queue(_count(text), range(1), {})
    repeat, names = _count_and_names(text[: keyword.start()])
    source = _Source(keyword[1].lower(), text[keyword.end() :].lstrip())
    names, items = source.table.read_header(
        names or ["Item"], source.items(statement, macros, notes)
    )
    indexes = source.select(len(items))
    items = items[indexes.start : indexes.stop : indexes.step]
    variables = dict(zip(names, source.table.split(items, len(names)), strict=True))
    if len(names) > 1 and items and (doubt := _doubt(items, variables)):
        notes.warn(statement.where, doubt)
    return Queue(repeat, indexes, variables)


def _doubt(items: list[str], variables: dict[str, Sequence[str]]) -> str | None:
    """A sign that the lines were not divided as their author meant."""
    rule = "Each comma or run of blanks ends a value"
    if ";" in next(iter(variables.values()))[0] and items[0].count(";") == len(variables) - 1:
        return f"semicolons do not divide the item {shown(items[0])}. Use from table(csv, sep=;)"
    for name, values in variables.items():
        if count := values.count(""):
            first = shown(items[values.index("")])
            return f"{name} is empty in {count:,} of {len(items):,} items, first in {first}. {rule}"
    last = [*variables.values()][-1]
    if "," in "".join(last):
        for item, value in zip(items, last, strict=True):
            if "," in value and item.count(",") == len(variables) - 1 and "\x1f" not in item:
                return (
                    f"a blank also divides the item {shown(item)}, so its last value is "
                    f"{shown(value)}. To divide only at commas, use from table(csv)"
                )
    return None


def _count(text: str) -> int:
    try:
        count = to_integer(text) if text else 1
    except Invalid:
        raise Invalid(
            f"{shown(text)} is not a number of jobs", comment_fix(text) or _FORMS
        ) from None
    if count < 0:
        raise Invalid(f"cannot queue {count} jobs", "Make the count zero or more")
    return count


def _count_and_names(text: str) -> tuple[int, list[str]]:
    words = re.split(r"([\s,]+)", text)
    while words and re.fullmatch(r"[\s,]*|[A-Za-z_.][\w.]*", words[-1], re.ASCII):
        words.pop()
    count = "".join(words)
    return _count(count), split_list(text[len(count) :])


class _Source:
    """What follows `in`, `from` or `matching`."""

    def __init__(self, keyword: str, text: str) -> None:
        self._keyword = keyword
        self._kind: str | None = None
        self._slice = ["", "", ""]
        self.table = Table()
        while option := re.match(
            r"(?:(files|dirs|any)(?=[\s(])|(table)(?:\(([^)]*)\)|(?=\s))"
            r"|\[([-\d: ]*)\](?=[\s(]))\s*",
            text,
            re.IGNORECASE,
        ):
            kind, table, table_options, bounds = option.groups()
            if (kind and keyword != "matching") or (table and keyword != "from"):
                raise Invalid(f"{kind or table} cannot follow {keyword}", _FORMS)
            if kind:
                self._kind = kind.lower()
            elif table:
                self.table = Table.with_options(table_options or "")
            else:
                self._slice = [*bounds.replace(" ", "").split(":"), "", ""][:3]
            text = text[option.end() :]
        if not text:
            raise Invalid(f"nothing follows {keyword}", _FORMS)
        self._text = text

    def select(self, length: int) -> range:
        start, stop, step = (to_integer(bound) if bound else None for bound in self._slice)
        if step is not None and step < 1:
            raise Invalid(f"a slice cannot step by {step}", "Make the step 1 or more")
        return range(length)[start:stop:step]

    def items(self, statement: Statement, macros: Macros, notes: Notes) -> list[str]:
        text = self._text
        if text.startswith("("):
            lines = [text[1:-1]] if text.endswith(")") else [text[1:], *_inline(statement.rest)]
        elif self._keyword == "from":
            return self._external(statement, macros, notes)
        else:
            lines = [text]
        if self._keyword == "from":
            return [line.strip() for line in lines if line.strip()]
        words = split_list(" ".join(lines))
        return words if self._keyword == "in" else self._matches(words, statement, macros, notes)

    def _external(self, statement: Statement, macros: Macros, notes: Notes) -> list[str]:
        name = self._text
        if name.endswith("|"):
            text = read_output(name[:-1].strip(), macros.cwd, macros.environ)
        else:
            text = read_file(0 if name == "-" else name, macros.cwd)
        if text.count("\n") > MAX_JOBS:
            raise Invalid(f"{shown(name)} has more than {MAX_JOBS:,} lines", "Submit it in parts")
        items, comments = item_lines(text, name)
        if comments:
            skipped = f"{comments:,} line{'s' * (comments > 1)} of {shown(name)}"
            notes.warn(statement.where, f"skipped {skipped} starting with #; HTCondor would not")
        return items

    def _matches(
        self, patterns: list[str], statement: Statement, macros: Macros, notes: Notes
    ) -> list[str]:
        from glob import glob

        def option(name: str) -> str:
            text = macros.lookup(name.replace("_", "")) or macros.lookup(name) or ""
            return macros.expand(text).lower()

        kinds = {"only": "dirs", "never": "files", "no": "files", "false": "files"}
        kind = self._kind or kinds.get(option("submit_match_directories"), "any")
        found: list[str] = []
        for pattern in patterns:
            paths = glob(pattern.replace("[^", "[!"), root_dir=macros.cwd)
            paths = [_marked(path, macros.cwd) for path in paths]
            if kind != "any":
                paths = [path for path in paths if path.endswith("/") == (kind == "dirs")]
            if not paths:
                cause = f"nothing matches {shown(pattern)}"
                if as_boolean(option("submit_fail_empty_matches") or "false"):
                    raise Invalid(cause, "Correct the pattern")
                notes.warn(statement.where, cause)
            found += sorted(paths)
        require_text("\n".join(found))
        unique = list(dict.fromkeys(found))
        if as_boolean(option("submit_allow_duplicate_matches") or "false"):
            return found
        if len(unique) < len(found):
            notes.warn(statement.where, "a file that matches several patterns is queued once")
        return unique


def _marked(path: str, cwd: str) -> str:
    """A directory's name ends in a slash."""
    return os.path.join(path, "") if os.path.isdir(os.path.join(cwd, path)) else path


def _inline(lines: Lines) -> list[str]:
    items: list[str] = []
    for line in lines:
        if line.startswith(")"):
            return items
        items.append(line)
    raise Invalid("this list of items never ends", "End it with a ) at the start of a line")
