"""Functions of lists."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from glidepool.classad.library.registry import builtin
from glidepool.classad.operators import BINARY, NUMBERS, identical, mismatch
from glidepool.classad.values import ERROR, UNDEFINED, Ad, Value, to_bytes

_COMPARISONS = {symbol: BINARY[symbol] for symbol in ("<", "<=", ">", ">=", "==", "!=")} | {
    "is": BINARY["=?="],
    "isnt": BINARY["=!="],
}


@builtin("size")
def size(value: Value) -> Value:
    if isinstance(value, str):
        return len(to_bytes(value))
    return len(value) if isinstance(value, list | Ad) else mismatch(value)


@builtin("member")
def member(wanted: Value, items: Value) -> Value:
    if wanted is UNDEFINED or items is UNDEFINED:
        return UNDEFINED
    return ERROR if wanted is ERROR else _contains(items, wanted, BINARY["=="])


@builtin("identicalMember")
def identical_member(wanted: Value, items: Value) -> Value:
    return UNDEFINED if items is UNDEFINED else _contains(items, wanted, identical)


def _contains(items: Value, wanted: Value, same: Callable[[Value, Value], Value]) -> Value:
    if not isinstance(items, list) or isinstance(wanted, list | Ad):
        return ERROR
    return any(same(item, wanted) is True for item in items)


def _summary(combine: Callable[[list[Any]], Value], empty: Value) -> Callable[[Value], Value]:
    def apply(items: Value) -> Value:
        if not isinstance(items, list):
            return mismatch(items)
        numbers = [item for item in items if item is not UNDEFINED]
        if not NUMBERS.issuperset(map(type, numbers)):
            return ERROR
        return combine(numbers) if numbers else empty

    return apply


def _total(numbers: list[Any]) -> Value:
    total: Value = reduce(BINARY["+"], numbers)
    return total


def _extreme(pick: Callable[[list[Any]], Any]) -> Callable[[list[Any]], Value]:
    def apply(numbers: list[Any]) -> Value:
        chosen: int | float = pick(numbers)
        if len(numbers) == 1:
            return chosen
        return float(chosen) if float in map(type, numbers) else int(chosen)

    return apply


builtin("sum")(_summary(_total, 0))
builtin("avg")(_summary(lambda numbers: BINARY["/"](_total(numbers), float(len(numbers))), 0))
builtin("min")(_summary(_extreme(min), UNDEFINED))
builtin("max")(_summary(_extreme(max), UNDEFINED))


def _quantifier(of_all: bool) -> Callable[[Value, Value, Value], Value]:
    def apply(symbol: Value, items: Value, other: Value) -> Value:
        if not isinstance(symbol, str) or symbol not in _COMPARISONS:
            return mismatch(symbol)
        if not isinstance(items, list):
            return mismatch(items)
        for item in items:
            outcome = _COMPARISONS[symbol](item, other)
            if outcome is not of_all:
                return False if outcome is UNDEFINED else outcome
        return of_all

    return apply


builtin("anyCompare")(_quantifier(of_all=False))
builtin("allCompare")(_quantifier(of_all=True))
