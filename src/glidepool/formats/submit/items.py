"""Lines of items, and their division among a queue statement's variables."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from glidepool.formats.macros import Invalid, Lines
from glidepool.formats.macros.source import SPACE, shown
from glidepool.formats.macros.table import checked_name
from glidepool.formats.macros.values import split_commas, to_boolean, to_integer

MAX_VARIABLES = 1000
_UNIT_SEPARATOR = "\x1f"


def item_lines(text: str, file: str) -> tuple[list[str], int]:
    """An item file's items, and how many comments it has."""
    if text.isascii() and not any(mark in text for mark in "#\\\0"):
        items, comments = [item for line in text.split("\n") if (item := line.strip(SPACE))], 0
    else:
        lines = Lines(text, file)
        items, comments = list(lines), lines.comments
    if "\n," in text:  # A spreadsheet writes an empty row as commas.
        items = [item for item in items if item.strip(", ")]
    return items, comments


class Table(NamedTuple):
    """How lines are divided. The defaults are those of a plain `from`."""

    header: int | None = None
    skip: int = 0
    separators: str = ", \t"
    trim: bool = True

    @classmethod
    def with_options(cls, options: str) -> Table:
        """The rules of `from table(OPTIONS)`."""
        table = cls(header=0, separators=",")
        for option in split_commas(options):
            name, _, value = (part.strip() for part in option.partition("="))
            match name.lower():
                case "standard":
                    table = cls()
                case "csv":
                    table = cls(separators=",")
                case "header":
                    row = -1 if value.lower() == "none" else to_integer(value)
                    table = table._replace(header=row if row >= 0 else None)
                case "skip":
                    table = table._replace(skip=to_integer(value))
                case "trim":
                    table = table._replace(trim=to_boolean(value))
                case "sep":
                    table = table._replace(separators=value[:1] + table.separators[1:] or ", \t")
                case "comma_sep":
                    table = table._replace(separators="," if to_boolean(value) else ", \t")
                case _:
                    fix = "Use csv, standard, header=, skip=, sep=, comma_sep= or trim="
                    raise Invalid(f"a table has no option {shown(name)}", fix)
        return table

    def read_header(self, names: list[str], items: list[str]) -> tuple[list[str], list[str]]:
        """The variables' names, and the items that follow the header, if there is one."""
        if self.header is not None and self.header < len(items):
            headings = re.split(self._separator(), items[self.header])
            try:
                names = [checked_name(heading.strip()) for heading in headings]
            except Invalid as error:
                cause = f"in the table's header {shown(items[self.header])}, {error.cause}"
                fix = "Use plain names with commas between, or say table(sep=C) or table(header=N)"
                raise Invalid(cause, fix) from None
            items = items[self.header + 1 :]
        if len(names) > MAX_VARIABLES:
            raise Invalid(f"there are more than {MAX_VARIABLES:,} variables", "Use fewer")
        return names, items[max(self.skip, 0) :]

    def split(self, items: list[str], width: int) -> list[Sequence[str]]:
        """A column for each variable. The last takes the rest of the line."""
        if width == 1 or not items:
            return [items] * width
        text = "\n".join(items)
        if self == Table() and (columns := _split_regular(text, len(items), width)):
            return columns
        by_unit = self._replace(separators=_UNIT_SEPARATOR) if self == Table() else self
        plain, unit = re.compile(self._separator()), re.compile(by_unit._separator())
        rows = [(unit if _UNIT_SEPARATOR in x else plain).split(x, width - 1) for x in items]
        columns = [[row[i] if i < len(row) else "" for row in rows] for i in range(width)]
        if self.trim and (" " not in self.separators or _UNIT_SEPARATOR in text):
            return [[value.rstrip(" \t") for value in column] for column in columns]
        return columns

    def _separator(self) -> str:
        return f"[{re.escape(self.separators)}]" + (r"[ \t]*" if self.trim else "")


def _split_regular(text: str, rows: int, width: int) -> list[Sequence[str]]:
    """Divide a whole file in one call, if each line has just enough simple separators."""
    if "  " in text or ("\t" in text and (" " in text or "," in text or "\t\t" in text)):
        return []
    cells = text.replace(", ", ",").replace(" ", ",").replace("\t", ",")
    flat = cells.replace("\n", ",\n,").split(",")
    stride = width + 1
    regular = len(flat) == rows * stride - 1 and flat[width::stride].count("\n") == rows - 1
    return (
        [flat[i::stride] for i in range(width)] if regular and _UNIT_SEPARATOR not in text else []
    )
