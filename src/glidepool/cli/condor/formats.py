"""The output that a script chooses for itself: `-af`, `-format`, `-long` and `-json`."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, Protocol

from glidepool.cli.condor.fields import Field, automatic, printf
from glidepool.cli.condor.flags import Arguments, Flag, UsageError
from glidepool.cli.condor.jobs import Row, expression
from glidepool.cli.condor.tables import Column, job_id, print_table

_MODIFIERS = "jlhVr,tng"
FORMAT_FLAGS = (
    Flag("autof|ormat af", "print these attributes or expressions", "ATTRIBUTE...", _MODIFIERS),
    Flag("f|ormat", "print an attribute or expression as printf would", "FORMAT ATTRIBUTE"),
    Flag("l|ong", "print whole ads"),
    Flag("js|on", "print whole ads as JSON"),
    Flag("at|tributes", "with -long or -json, only these", "NAME,..."),
)


class Source(Protocol):
    def values(self, attributes: Sequence[str], evaluate: bool) -> Iterator[list[Row]]:
        """At least one page of rows, each with a value for each attribute."""

    def ads(self) -> Iterator[dict[str, Any]]: ...


def chosen_format(arguments: Arguments) -> str | None:
    """The flag that replaces the command's own table, if there is one."""
    whole = "json" if "json" in arguments else "long" if "long" in arguments else None
    fields = next((use.name for use in arguments.uses("autoformat", "format")), None)
    if "attributes" in arguments and not whole:
        raise UsageError("-attributes needs -long or -json.")
    return arguments.one_of(*filter(None, (whole, fields)))


def print_chosen(arguments: Arguments, source: Source, *, empty_json: str = "") -> None:
    match chosen_format(arguments):
        case "json":
            _print_json(_ads(arguments, source), empty_json)
        case "long":
            _print_long(_ads(arguments, source))
        case _:
            _print_fields(arguments, source)


def _ads(arguments: Arguments, source: Source) -> Iterator[dict[str, Any]]:
    names = " ".join(arguments.values("attributes")).replace(",", " ").split()
    if not names:
        return (dict(sorted(ad.items(), key=lambda item: item[0].lower())) for ad in source.ads())
    names.sort(key=str.lower)
    return (
        {name: value for name, value in zip(names, row, strict=True) if value is not None}
        for page in source.values(names, evaluate=False)
        for row in page
    )


def _print_json(ads: Iterable[dict[str, Any]], empty: str) -> None:
    opening = "["
    for ad in ads:
        # To JSON the backslashes mean nothing. HTCondor's reader knows an expression by them.
        text = json.dumps(ad, indent=2).replace('"/Expr(', '"\\/Expr(').replace(')/"', ')\\/"')
        sys.stdout.write(f"{opening}\n{text}\n")
        opening = ","
    sys.stdout.write(empty if opening == "[" else "]\n")


def _print_long(ads: Iterable[dict[str, Any]]) -> None:
    from glidepool.classad import format_ad, from_json

    for ad in ads:
        print(format_ad({name: from_json(value) for name, value in ad.items()}))


def _print_fields(arguments: Arguments, source: Source) -> None:
    uses = arguments.uses("autoformat", "format")
    modifiers = "".join(use.modifiers for use in uses)
    if unknown := modifiers.strip(_MODIFIERS):
        raise UsageError(f"-autoformat has no modifier {unknown[0]!r}.")
    if "h" in modifiers:
        modifiers = modifiers.replace("l", "")
    fields: list[Field] = []
    for use in uses:
        if use.name == "format":
            fields.append(printf(*use.values))
        else:
            fields += [automatic(attribute, modifiers) for attribute in use.values]
    pages = _cells(source, fields, modifiers)
    after = ("," if "," in modifiers else "") + ("\n" if "n" in modifiers else "")
    before = "\t" if "t" in modifiers else "" if "g" in modifiers else " "
    if "h" in modifiers:
        titles = [" ID"] * ("j" in modifiers) + [field.attribute for field in fields]
        print_table([Column(title, -1) for title in titles], pages, separator=after + before)
        return
    spaced = [True] * ("j" in modifiers) + [field.automatic for field in fields]
    layout = "{}" + "".join(
        after * left + before * right + "{}" for left, right in pairwise(spaced)
    )
    if "autoformat" in arguments:
        layout = "\n" * ("g" in modifiers) + layout + "\n"
    for page in pages:
        sys.stdout.write("".join([layout.format(*row) for row in page]))


def _cells(source: Source, fields: list[Field], modifiers: str) -> Iterator[list[list[str]]]:
    raw = {field.raw for field in fields} - {None}
    if len(raw) > 1:
        raise UsageError("one command cannot print both raw and evaluated values.")
    names = [f.attribute if f.attribute.isidentifier() else expression(f.attribute) for f in fields]
    id_names = ["ClusterId", "ProcId"] if "j" in modifiers else []
    show_id = job_id if "h" in modifiers else ("ID = " * ("l" in modifiers) + "{}.{}").format
    for page in source.values(names + id_names, evaluate=raw != {True}):
        rows = [[f.show(value) for f, value in zip(fields, row, strict=False)] for row in page]
        if id_names:
            for cells, (*_, cluster, proc) in zip(rows, page, strict=True):
                cells.insert(0, show_id(cluster or 0, proc or 0))
        yield rows
