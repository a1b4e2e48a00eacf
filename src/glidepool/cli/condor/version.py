"""`condor_version`."""

import os

from glidepool import __version__
from glidepool.cli.condor.flags import Arguments, Syntax

VERSION = Syntax("")
_FOLLOWED = "25.7.2 2026-03-16"
"""The release whose commands these follow. Clients read it to decide which flags to use."""


def version(_: Arguments) -> int:
    system = os.uname()
    print(f"$CondorVersion: {_FOLLOWED} Glidepool: {__version__} $")
    print(f"$CondorPlatform: {system.machine.upper()}-{system.sysname} $")
    return 0
