"""A limit on the size of the server's files stands in for a full disk."""

import resource

import pytest

from glidepool import GlidepoolError


def test_a_failed_commit_acknowledges_nothing_and_the_pool_recovers(pool, tmp_path):
    gate = tmp_path / "go"
    running = pool.run(["sh", "-c", f"until [ -e {gate} ]; do sleep 0.02; done"], count=6)
    server = pool.info()["pid"]
    _, most = resource.prlimit(server, resource.RLIMIT_FSIZE)
    resource.prlimit(server, resource.RLIMIT_FSIZE, (4096, most))
    for refused in (lambda: pool.run(["true"]), lambda: pool.remove(running)):
        with pytest.raises(GlidepoolError, match="cannot write to its disk"):
            refused()
    gate.touch()
    assert pool.summary().phases == {"running": 4, "idle": 2}

    resource.prlimit(server, resource.RLIMIT_FSIZE, (most, most))
    assert pool.wait(running, timeout=60).ok
    assert [job.attempts for job in pool.jobs()] == [1] * 6
