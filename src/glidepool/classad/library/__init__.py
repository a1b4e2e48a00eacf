"""The built-in functions. Importing each module declares its functions."""

from glidepool.classad.library import (  # noqa: F401
    clocks,
    commands,
    contexts,
    conversions,
    lists,
    numbers,
    patterns,
    stringlists,
    strings,
)
from glidepool.classad.library.registry import FUNCTIONS

__all__ = ["FUNCTIONS"]
