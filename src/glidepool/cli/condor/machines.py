"""`condor_status`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from glidepool.classad import quote
from glidepool.cli.condor.flags import Arguments, Flag, Syntax
from glidepool.cli.condor.formats import FORMAT_FLAGS, chosen_format, print_chosen
from glidepool.cli.condor.jobs import CONSTRAINT, Row, all_of, expression
from glidepool.cli.condor.tables import Column, duration, number, print_table, text
from glidepool.client.connection import Connection
from glidepool.model.api import SlotQuery
from glidepool.model.home import Home

STATUS = Syntax(
    "[SLOT | MACHINE]...",
    CONSTRAINT,
    Flag("t|otal", "only the totals"),
    Flag("w|ide", "cut no line short (none ever is)"),
    *FORMAT_FLAGS,
)

_COLUMNS = (
    *(Column("Name", -18), Column("OpSys", -10), Column("Arch", -6), Column("State", -9)),
    *(Column("Activity", -8), Column("LoadAv", 6), Column("Mem", -4), Column("ActvtyTime", 11)),
)
_ATTRIBUTES = (
    *("Name", "OpSys", "Arch", "State", "Activity", "LoadAvg", "Memory"),
    "EnteredCurrentActivity",
)
_STATES = {
    **{state: state for state in ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting")},
    "Drained": " Drain",
    "Backfill": "Backfill",
    "BackfillIdle": "BkIdle",
}


class _Slots:
    def __init__(self, arguments: Arguments) -> None:
        clauses = list(map(expression, arguments.values("constraint")))
        if names := list(map(quote, arguments.operands)):
            clauses.append(" || ".join(f"Name == {name} || Machine == {name}" for name in names))
        self._query: SlotQuery = {"constraint": all_of(clauses)} if clauses else {}

    def values(self, attributes: Sequence[str], evaluate: bool) -> Iterator[list[Row]]:
        yield self._ask({**self._query, "attributes": list(attributes), "evaluate": evaluate})

    def ads(self) -> Iterator[dict[str, Any]]:
        yield from (self._ask({**self._query, "evaluate": False}))

    def _ask(self, query: SlotQuery) -> Any:
        return Connection(Home()).call("POST", "/v1/slots/query", query)


def status(arguments: Arguments) -> int:
    source = _Slots(arguments)
    if chosen := chosen_format(arguments):
        arguments.one_of(chosen, "total")
        print_chosen(arguments, source)
        return 0
    (slots,) = source.values(_ATTRIBUTES, evaluate=True)
    if slots:
        if "total" not in arguments:
            _print_slots(slots)
        _print_totals(slots)
    return 0


def _print_slots(slots: list[Row]) -> None:
    now = time.time()
    width = max(4, *(len(text(memory)) for *_, memory, _ in slots))
    rows = [
        [
            *map(text, words),
            f"{number(load):.3f}",
            text(memory).rjust(width),
            duration(now - (number(since) or now)).lstrip(),
        ]
        for *words, load, memory, since in slots
    ]
    print_table(_COLUMNS, [rows], before_page="\n")


def _print_totals(slots: list[Row]) -> None:
    platforms: dict[str, Counter[str]] = {}
    for _, system, architecture, state, *_ in slots:
        platforms.setdefault(f"{architecture}/{system}", Counter())[text(state)] += 1
    everything = sum(platforms.values(), Counter[str]())
    rows = [
        [label, str(states.total()), *(str(states[state]) for state in _STATES)]
        for label, states in [*sorted(platforms.items()), ("Total", everything)]
    ]
    columns = [Column("", 14), *(Column(title, 1) for title in ("Total", *_STATES.values()))]
    print()
    print_table(columns, [rows[:-1], rows[-1:]], before_page="\n")
