"""Run the server: `python -m glidepool.server [--slots N]`."""

from __future__ import annotations

import argparse
import logging
import os
import sys
from contextlib import suppress

from glidepool.model.home import Home
from glidepool.server.listening import AlreadyRunning, CannotStart, claim

_LOCK_HELD = 3


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m glidepool.server")
    parser.add_argument("--slots", type=int, help="cores for a pilot on this host")
    slots, home = parser.parse_args().slots, Home()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    try:
        lock = claim(home)
        try:
            # Only now: one that finds the lock taken should not pay for these imports.
            from glidepool.server.life import run

            run(home, lock, slots)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(home.pid)
    except CannotStart as error:
        print(error, file=sys.stderr)
        return _LOCK_HELD if isinstance(error, AlreadyRunning) else 1
    except OSError as error:
        print(f"Cannot run a pool in {home.directory}: {error}.", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
