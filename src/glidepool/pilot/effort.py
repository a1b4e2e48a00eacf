"""How long, and how often, a transfer to or from a URL is tried."""

from __future__ import annotations

import errno
import re
import time
from typing import Callable

from .clock import now
from .errors import AttemptError

Wanted = Callable[[], bool]
"""Asked between blocks, so that a transfer stops soon after its job is removed."""

GLANCE = 0.2
"""How often whoever waits asks whether the transfer is still wanted."""
_TRIES = 5
_ALLOWANCE, _SLOWEST = 600.0, 100_000
"""The deadline: this many seconds, and one more for each this many bytes that are moved."""
_PER_FILE = 10.0
"""More seconds for each further file of a plugin's batch."""
_PRIVATE = re.compile(r"(?<=://)[^/@\s]*@|(?<=[^\s?])\?[^\s=]*=\S*[^\s:,.'\")]")


class Trouble(Exception):
    """A try has failed, in the words of the server or the tool."""

    def __init__(self, words: str, number: int = errno.EIO, *, hopeless: bool = False) -> None:
        super().__init__(words)
        self.errno, self.hopeless = number, hopeless
        self.url = ""
        """Which of several it was."""


class Effort:
    def __init__(self, wanted: Wanted, files: int = 1) -> None:
        self.wanted = wanted
        self._deadline = now() + _ALLOWANCE + _PER_FILE * (files - 1)

    def moved(self, size: int) -> None:
        self._deadline += size / _SLOWEST
        if now() > self._deadline:
            raise Trouble("the transfer is too slow", errno.ETIMEDOUT, hopeless=True)

    def persist(self, action: Callable[[], object]) -> None:
        for tries in range(1, _TRIES + 1):
            check(self.wanted)
            try:
                action()
                return
            except Trouble as trouble:
                check(self.wanted)
                if trouble.hopeless or tries == _TRIES or now() > self._deadline:
                    raise
            rest(0.25 * 2 ** (tries - 1), self.wanted)


def check(wanted: Wanted) -> None:
    if not wanted():
        raise AttemptError("killed", "The transfer was cancelled")


def rest(seconds: float, wanted: Wanted) -> None:
    until = now() + seconds
    while (left := until - now()) > 0:
        check(wanted)
        time.sleep(min(left, GLANCE))


def public(text: str) -> str:
    """Without the passwords and queries of its URLs, which may be as good as a credential."""
    return _PRIVATE.sub("", text)
