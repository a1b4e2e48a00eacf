"""How built-in functions are declared."""

import sys
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from glidepool.classad.values import Value

Implementation = TypeVar("Implementation", bound=Callable[..., Value])

_VARIADIC = 0x04  # The flag on the code of a function that takes *arguments.


class Function(NamedTuple):
    apply: Callable[..., Value]
    arity: range
    lazy: bool


FUNCTIONS: dict[str, Function] = {}


def builtin(*names: str, lazy: bool = False) -> Callable[[Implementation], Implementation]:
    """Declare a function. A call with more or fewer arguments than it takes gives ERROR.

    It is passed values. A `lazy` one is passed the evaluation, `my`, `target` and expressions.
    """

    def declare(apply: Implementation) -> Implementation:
        code = apply.__code__
        most = code.co_argcount - (3 if lazy else 0)
        least = most - len(apply.__defaults__ or ())
        arity = range(least, sys.maxsize if code.co_flags & _VARIADIC else most + 1)
        for name in names:
            FUNCTIONS[name.lower()] = Function(apply, arity, lazy)
        return apply

    return declare
