"""What can go wrong with a pilot, and with one attempt."""

from __future__ import annotations

import errno

from .protocol import Cause, Failure

_EXHAUSTED = frozenset({errno.EAGAIN, errno.EMFILE, errno.ENFILE, errno.ENOMEM})
_BAD_DISK = frozenset({errno.EDQUOT, errno.EIO, errno.ENOENT, errno.ENOSPC, errno.EROFS})


class PilotError(Exception):
    """The pilot cannot work. The message is for its operator."""


class AttemptError(Exception):
    """One attempt cannot go on."""

    def __init__(self, cause: Cause, message: str, number: int = 0) -> None:
        super().__init__(message)
        self.failure: Failure = {"cause": cause, "message": message, "errno": number}


def blame(cause: Cause, doing: str, error: Exception, *, on_scratch: bool = False) -> AttemptError:
    """Charge an error to `cause`, unless it shows that the node is at fault."""
    number = getattr(error, "errno", None) or 0
    if number in _EXHAUSTED or (on_scratch and number in _BAD_DISK):
        cause = "node"
    return AttemptError(cause, f"Cannot {doing}: {describe(error)}", number)


def describe(error: BaseException) -> str:
    return getattr(error, "strerror", None) or str(error) or type(error).__name__
