"""One expression over many ads that are stored as columns, compiled as one loop."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial

from glidepool.classad.compiler import Emitter
from glidepool.classad.evaluation import Evaluation
from glidepool.classad.expr import Expr
from glidepool.classad.values import NO_AD, Abandoned, Scope, Value

Columns = Mapping[str, Sequence[Value | Expr | None]]


class _Row:
    __slots__ = ("columns", "number", "scope")

    def __init__(self, scope: Scope, columns: Columns, number: int) -> None:
        self.scope, self.columns, self.number = scope, columns, number

    def get(self, key: str, /) -> Value | Expr | None:
        cell = self.columns[key][self.number] if key in self.columns else None
        return self.scope.get(key) if cell is None else cell


class _RowEmitter(Emitter):
    """Reads cells from loop variables. A row becomes a scope only on the slow paths."""

    my = "row(number)"

    def __init__(self, scope: Scope, columns: Columns) -> None:
        super().__init__()
        self.scope, self.columns = scope, columns
        self.cells: dict[str, str] = {}

    def fetch(self, scope: str, key: str, held: str) -> str:
        if scope == "target":
            return "None"
        shared = self.scope.get(key)
        if isinstance(shared, Expr) and self.same_in_every_row(shared):
            with suppress(Abandoned, RecursionError):  # Then each row that needs it fails.
                shared = Evaluation(None).my(key, self.scope, NO_AD)
        if key not in self.columns:
            return self.constant(shared)
        cell = self.cells.setdefault(key, f"c{len(self.cells)}")
        return cell if shared is None else f"{self.constant(shared)} if {cell} is None else {cell}"

    def same_in_every_row(self, expr: Expr) -> bool:
        pending, seen = [expr], set[str]()
        while pending:
            expr = pending.pop()
            keys = {key for _, key in expr.references} - seen
            if expr.volatile or not keys.isdisjoint(self.columns):
                return False
            seen |= keys
            pending += [found for found in map(self.scope.get, keys) if isinstance(found, Expr)]
        return True


def select_rows(
    expr: Expr, scope: Scope, columns: Columns, count: int, now: float | None
) -> list[int]:
    emitter = _RowEmitter(scope, columns)
    test = emitter.condition(expr)
    run = emitter.build(
        " def run(rows, row, target, now):\n"
        "  chosen = []\n"
        f"  for number, {', '.join(emitter.cells.values())} in rows:\n"
        "   e = None\n"
        "   try:\n"
        f"    if {test} is True: chosen.append(number)\n"
        "   except (Abandoned, RecursionError): pass\n"
        "  return chosen\n"
    )
    rows = zip(range(count), *[columns[key] for key in emitter.cells], strict=False)
    chosen: list[int] = run(rows, partial(_Row, scope, columns), NO_AD, now)
    return chosen
