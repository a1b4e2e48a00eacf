"""The pilot's few lines on standard error."""

import contextlib
import os
import time


def log(text: str) -> None:
    line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} pilot: {text}\n"
    # A closed terminal or a full disk is no reason to abandon jobs.
    with contextlib.suppress(OSError):
        os.write(2, line.encode(errors="replace"))
