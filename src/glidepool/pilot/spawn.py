"""Starts a program in a session of its own. Call it from the main thread."""

from __future__ import annotations

import os
import signal
from collections.abc import Mapping, Sequence
from functools import cache

_SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}))


def spawn(
    command: list[str],
    environment: Mapping[str, str],
    stdio: Sequence[int],
    blocked: Sequence[int] = (),
) -> int:
    """Its signals have their default handling, and it inherits no descriptor that is sealed."""
    try:
        return os.posix_spawn(
            command[0],
            command,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, fd, to) for to, fd in enumerate(stdio)],
            setsid=True,
            setsigmask=blocked,
            setsigdef=_SIGNALS,
        )
    except NotImplementedError:  # a Python built for old systems, as conda's are, has no `setsid`
        return _fork(command, environment, stdio, blocked)


def _fork(
    command: list[str], environment: Mapping[str, str], stdio: Sequence[int], blocked: Sequence[int]
) -> int:
    import subprocess

    _catch_ignored_signals()
    mask = signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    try:
        child = subprocess.Popen(
            command,
            env=environment,
            stdin=stdio[0],
            stdout=stdio[1],
            stderr=stdio[2],
            close_fds=False,
            start_new_session=True,
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    child.returncode = 0  # or `subprocess` would reap it, and its status would be lost to us
    return child.pid


@cache
def _catch_ignored_signals() -> None:
    """A child inherits the ignoring of a signal, but not a handler."""
    for number in _SIGNALS:
        # Popen restores the first two. A handler for the last would restart a write for ever.
        spared = (signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTTOU)
        if number not in spared and signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)
