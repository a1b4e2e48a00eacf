"""Lines that do nothing, and what their author probably meant."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from glidepool.formats.macros import Definition, Invalid, Macros, Statement, Where
from glidepool.formats.macros.source import shown
from glidepool.formats.submit.job import Context

_STANDARD_REQUESTS = ("request_cpus", "request_disk", "request_gpus", "request_memory")
_MEANT = {
    "request_cores": "request_cpus",
    "request_mem": "request_memory",
    "request_ram": "request_memory",
    "request_gpu_memory": "gpus_minimum_memory",
    "request_gpus_memory": "gpus_minimum_memory",
}
_NEEDS = {
    "request_gpus": (
        *("require_gpus", "gpus_minimum_memory", "gpus_minimum_runtime"),
        *("gpus_minimum_capability", "gpus_maximum_capability"),
    ),
    "universe = parallel": ("machine_count", "node_count"),
    "deferral_time": ("deferral_window", "deferral_prep_time"),
    "a number for request_memory": (
        *("retry_request_memory", "retry_request_memory_max", "retry_request_memory_increase"),
    ),
}
# DAGMan sets these for every node.
_OFTEN_UNUSED = ("dag_status", "failed_count", "job", "retry")
_DAG_KEYWORDS = ("job", "parent", "subdag", "splice", "vars", "script", "final", "config")


def not_understood(statement: Statement) -> Invalid:
    first = statement.text.split()[0].lower().rstrip(":")
    if first in _DAG_KEYWORDS:
        fix = "It looks like part of a DAG, which is not a submit file"
    elif first == "use":
        fix = "Write the template's commands out, or include a file that has them"
    elif _closest(first, ["queue"]):
        fix = "Did you mean queue?"
    else:
        fix = "Write name = value or a queue statement, or start a comment with #"
    return Invalid(f"cannot understand {shown(statement.text)}", fix, statement.where)


def report_unused(
    macros: Macros,
    queued: Mapping[str, Definition],
    variables: Mapping[str, Where],
    context: Context,
) -> None:
    """`queued` is what was defined at the last queue statement."""
    notes = context.notes
    texts = "\n".join(definition.text for definition in macros.definitions.values()).lower()
    for key, definition in macros.definitions.items():
        name, text, where = definition
        line = shown(f"{name} = {text}")
        is_request = key.startswith("request_") and key not in _STANDARD_REQUESTS
        if queued.get(key) is not definition:
            notes.warn(where, f"the line {line} is unused, as no queue statement follows it")
        elif any(f"({key}{end}" in texts for end in ":,)"):
            continue
        elif is_request:
            if meant := _meant_request(key):
                notes.fault(Invalid(f"{name} is not a command", f"Did you mean {meant}?", where))
        elif key not in macros.used and "." not in key and key not in _OFTEN_UNUSED:
            _report(definition, line, macros, context)
    for name, where in variables.items():
        if name.lower() not in macros.used and name != "Item":
            notes.warn(where, f"the queue variable {name} is unused. Is it a typo?")


def _report(definition: Definition, line: str, macros: Macros, context: Context) -> None:
    name, key, where = definition.name, definition.name.lower(), definition.where
    needs = {command: need for need, commands in _NEEDS.items() for command in commands}
    if key in needs:
        context.notes.warn(where, f"the line {line} is unused without {needs[key]}")
        return
    known = context.commands.union(needs)
    meant = None if key in known else _closest(key, known)
    # Beside `output`, an `output2` is more likely a spare than a slip.
    if meant and (meant not in macros.definitions or len(key) >= 10):
        context.notes.fault(Invalid(f"{name} is not a command", f"Did you mean {meant}?", where))
    else:
        context.notes.warn(where, f"the line {line} is unused. Is it a typo?")


def _meant_request(key: str) -> str | None:
    """Any request_X names a custom resource, unless it is a slip for a standard one."""
    resource = key.removeprefix("request_")
    if resource[1:] in ("pu", "pus") and resource[0] not in "cg":
        return None  # TPUs, NPUs and their kin.
    limit = 2 if resource.startswith("m") else 1
    near = (name for name in _STANDARD_REQUESTS if _distance(key, name) <= limit)
    return _MEANT.get(key) or next(near, None)


def _closest(word: str, known: Iterable[str]) -> str | None:
    limit = 2 if len(word) >= 10 else 1
    scored = [
        (distance, "_" not in name, name)
        for name in known
        if abs(len(name) - len(word)) <= limit
        and len(set(name) ^ set(word)) <= 2 * limit
        and (distance := _distance(word, name)) <= limit
        # Too many short words are one letter apart; only a swap is telling.
        and (len(name) > 4 or sorted(name) == sorted(word))
    ]
    return min(scored)[2] if scored else None


def _distance(a: str, b: str) -> int:
    """Edits from one word to the other, where swapping two neighbours counts as one."""
    rows = [list(range(len(b) + 1))]
    for i, x in enumerate(a):
        row = [i + 1]
        for j, y in enumerate(b):
            cost = min(rows[i][j + 1] + 1, row[j] + 1, rows[i][j] + (x != y))
            if i and j and x == b[j - 1] and y == a[i - 1]:
                cost = min(cost, rows[i - 1][j - 1] + 1)
            row.append(cost)
        rows.append(row)
    return rows[-1][-1]
