"""The signals that tell a pilot to leave."""

from __future__ import annotations

import signal
from functools import cache
from signal import SIGHUP, SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU

LEAVING_SIGNALS = (SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU)
"""The last three are Grid Engine's warnings of suspension, of SIGKILL and of a limit."""


@cache
def heeded_signals() -> list[signal.Signals]:
    """Decided once, by how the pilot was started."""
    under_nohup = signal.getsignal(SIGHUP) == signal.SIG_IGN
    return [number for number in LEAVING_SIGNALS if not (under_nohup and number == SIGHUP)]


def hold_signals() -> None:
    """For good, so that none cuts the clearing up short."""
    signal.pthread_sigmask(signal.SIG_BLOCK, LEAVING_SIGNALS)
