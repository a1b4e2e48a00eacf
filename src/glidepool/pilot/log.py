"""The pilot's few lines on standard error."""

import contextlib
import os
import time
from typing import Literal


def log(text: str) -> None:
    _write(f"{time.strftime('%Y-%m-%d %H:%M:%S')} pilot: {text}\n")


def last_word(outcome: Literal["failed", "left"], node: str, reason: str) -> None:
    """The line by which the factory learns how a pilot ended."""
    _write(f"glidepool pilot {outcome} on {node}: {' '.join(reason.split())}\n")


def _write(line: str) -> None:
    # A closed terminal or a full disk is no reason to abandon jobs.
    with contextlib.suppress(OSError):
        os.write(2, line.encode(errors="replace"))
