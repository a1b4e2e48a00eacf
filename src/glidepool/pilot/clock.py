"""The one clock of the pilot and its guardian."""

import time


def now() -> float:
    """Seconds since boot. Unlike `time.monotonic` it counts suspension, as a lease must."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)
