import time

import pytest


@pytest.fixture(autouse=True)
def utc():
    """Times print in the local zone, and the expected values are for UTC."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()
