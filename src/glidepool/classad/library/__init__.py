"""The built-in functions."""

from glidepool.classad.library.registry import FUNCTIONS

__all__ = ["FUNCTIONS"]
