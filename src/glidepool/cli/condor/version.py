"""`condor_version`."""

import os

from glidepool.cli.condor.flags import Arguments, Syntax
from glidepool.model.version import CONDOR_VERSION

VERSION = Syntax("")


def version(_: Arguments) -> int:
    system = os.uname()
    print(CONDOR_VERSION)
    print(f"$CondorPlatform: {system.machine.upper()}-{system.sysname} $")
    return 0
