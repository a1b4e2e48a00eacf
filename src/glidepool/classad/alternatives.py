"""Runs such as `Site == "a" || Site == "b" || ...`, tested with one look-up in a set."""

from collections.abc import Callable
from itertools import groupby
from typing import Any, NamedTuple

from glidepool.classad.expr import Expr
from glidepool.classad.operators import BINARY, fold
from glidepool.classad.values import Value

_SHORTEST_RUN = 4


class Alternatives(NamedTuple):
    subject: Expr
    test: Callable[[Value], Value]


def gather(terms: list[Expr], neutral: bool) -> list[Expr | Alternatives]:
    """The terms of a || chain (or, if `neutral` is true, an && chain) with their runs merged."""
    symbols = ("!=", "=!=") if neutral else ("==", "=?=")

    def pattern(term: Expr) -> tuple[Any, ...] | None:
        if term.kind != "chain" or len(term.label) > 1 or term.label[0] not in symbols:
            return None
        subject, literal = term.operands
        if (
            subject.kind == "name"
            and literal.kind == "literal"
            and type(literal.label) in (int, str)
        ):
            return subject.label, term.label[0], type(literal.label)
        return None

    gathered: list[Expr | Alternatives] = []
    for key, group in groupby(terms, pattern):
        run = list(group)
        if key is None or len(run) < _SHORTEST_RUN:
            gathered += run
        else:
            literals = [term.operands[1].label for term in run]
            gathered.append(Alternatives(run[0].operands[0], _test(key[1], literals, neutral)))
    return gathered


def _test(symbol: str, literals: list[Any], neutral: bool) -> Callable[[Value], Value]:
    kind = type(literals[0])
    caseless = kind is str and symbol in ("==", "!=")
    keys = frozenset(map(fold, literals) if caseless else literals)

    def test(value: Any) -> Value:
        if type(value) is kind:
            return ((fold(value) if caseless else value) in keys) is not neutral
        for literal in literals:
            if (outcome := BINARY[symbol](value, literal)) is not neutral:
                return outcome
        return neutral

    return test
