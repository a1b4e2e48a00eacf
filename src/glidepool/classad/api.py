"""Ways to evaluate. Each loads the compiler only when it meets something that needs it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from glidepool.classad.ads import from_python, parse_ad
from glidepool.classad.expr import Expr
from glidepool.classad.names import FUNCTION_NAMES
from glidepool.classad.parser import parse
from glidepool.classad.values import NO_AD, UNDEFINED, Ad, Scope, Value


def evaluate(
    text: str | Expr,
    my: str | Mapping[str, Any] | None = None,
    target: str | Mapping[str, Any] | None = None,
) -> Value:
    """Evaluate an expression in the ad `my`, matched against the ad `target`.

    An ad is text in either syntax, or a mapping of plain values. Lists and nested ads come back
    with their members evaluated. Raises ParseError if any text is malformed.
    """
    from glidepool.classad.evaluation import evaluate_deeply

    expr = text if isinstance(text, Expr) else parse(text)
    return evaluate_deeply(expr, _as_ad(my), _as_ad(target))


def _as_ad(ad: str | Mapping[str, Any] | None) -> Scope:
    if ad is None:
        return NO_AD
    if isinstance(ad, str):
        return parse_ad(ad)
    if isinstance(ad, Ad):
        return ad
    return Ad({name: from_python(value) for name, value in ad.items()})


def lookup(scope: Scope, key: str, target: Scope | None = None, now: float | None = None) -> Value:
    """The value of the attribute whose lower-case name is `key`, or UNDEFINED."""
    value = scope.get(key)
    if isinstance(value, Expr):
        return value.evaluate(scope, target, now)
    return UNDEFINED if value is None else value


def is_true(value: object) -> bool:
    """Whether a policy or a constraint with this value holds: true, or a number other than 0."""
    return value is True or (isinstance(value, int | float) and value != 0)


def select(
    expr: Expr,
    scope: Scope,
    columns: Mapping[str, Sequence[Value | Expr | None]],
    count: int,
    now: float | None = None,
) -> list[int]:
    """The numbers, below `count`, of the rows for which `expr` is true.

    A row is `scope` overlaid with one cell from each column; a cell of None leaves `scope` showing.
    """
    from glidepool.classad.rows import select_rows

    return select_rows(expr, scope, columns, count, now)


def unknown_functions(expr: Expr) -> list[str]:
    """The lower-case names of the functions called that do not exist. Calling one gives ERROR."""
    return sorted(expr.functions - FUNCTION_NAMES)
