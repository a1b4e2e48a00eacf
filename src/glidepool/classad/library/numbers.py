"""Rounding, powers and chance."""

import math
from collections.abc import Callable
from typing import Any

from glidepool.classad.evaluation import Evaluation
from glidepool.classad.expr import Expr
from glidepool.classad.library.conversions import to_real, truncate
from glidepool.classad.library.registry import builtin
from glidepool.classad.operators import BINARY
from glidepool.classad.values import ERROR, INT_MIN, Scope, Special, Value


def _rounding(to_whole: Callable[[float], int]) -> Callable[[Value], Value]:
    def apply(value: Value) -> Value:
        if type(value) is int:
            return value
        real = to_real(value)
        if isinstance(real, Special):
            return ERROR
        return truncate(to_whole(real)) if math.isfinite(real) else INT_MIN

    return apply


builtin("floor")(_rounding(math.floor))
builtin("ceil", "ceiling")(_rounding(math.ceil))
builtin("round")(_rounding(round))


@builtin("pow")
def power(base: Value, exponent: Value) -> Value:
    x, y = to_real(base), to_real(exponent)
    if isinstance(x, Special) or isinstance(y, Special):
        return ERROR
    try:
        result = math.pow(x, y)
    except (OverflowError, ValueError):
        undefined = x < 0 and not y.is_integer()
        result = math.nan if undefined else math.copysign(math.inf, x if y % 2 == 1 else 1)
    # Adding a half is HTCondor's rounding, although it makes pow(-2, 3) give -7.
    return truncate(result + 0.5) if type(base) is type(exponent) is int and y >= 0 else result


@builtin("quantize")
def quantize(value: Value, steps: Any) -> Value:
    """The first listed step that is enough, or else the next multiple of the last step."""
    wanted, step = to_real(value), steps
    if isinstance(wanted, Special):
        return ERROR
    if isinstance(steps, list):
        step = 0.0
        for step in steps:
            size = to_real(step)
            if isinstance(size, Special):
                return ERROR
            if size >= wanted:
                chosen: Value = step
                return chosen
    size = to_real(step)
    if isinstance(size, Special):
        return ERROR
    if abs(size) <= 1e-8:
        return value
    if type(value) is type(step) is int:
        return BINARY["*"](BINARY["/"](BINARY["+"](value, step - 1), step), step)
    count = wanted / size
    return (math.copysign(math.ceil(count), count) if math.isfinite(count) else count) * size


@builtin("random", lazy=True)
def chance(evaluation: Evaluation, my: Scope, target: Scope, below: Expr | None = None) -> Value:
    import random

    evaluation.repeatable = False
    limit = 1.0 if below is None else evaluation.part(below, my, target)
    if type(limit) is int and limit > 0:
        return random.randrange(limit)
    return random.random() * limit if type(limit) is float and limit > 0 else ERROR
