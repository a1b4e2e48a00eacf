"""`Pool.sites` and `Pool.by_site`."""

from datetime import UTC, datetime

import pytest

from glidepool import GlidepoolError


@pytest.fixture
def pool(pool_with):
    return pool_with(lab={"kind": "local", "max_pilots": 1})


def test_a_site_is_checked_and_then_runs_jobs(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    seen = []
    check = pool.sites.check("lab", timeout=60, on_change=seen.append)
    assert check.ok and not check.timed_out and seen[-1] == check.pilot

    jobs = pool.run(["true"], count=3)
    assert pool.wait(jobs, timeout=60).ok
    assert [(row["site"], row["phases"]) for row in pool.by_site(jobs)] == [
        ("lab", {"succeeded": 3})
    ]


def test_a_downtime_takes_datetimes_or_seconds(pool):
    start = datetime(2090, 3, 11, 8, tzinfo=UTC)
    (site,) = pool.sites.down("lab", at=start, until=start.timestamp() + 60, comment="disks")
    assert site["downtimes"] == [{"start": 3792902400, "end": 3792902460, "comment": "disks"}]
    assert pool.sites.unschedule(all=True)[0]["downtimes"] == []


def test_naming_nothing_never_means_everything(pool):
    for call in (pool.sites.down, pool.sites.up, lambda: pool.sites.remove("lab")):
        with pytest.raises(GlidepoolError, match="all=True"):
            call()
    assert pool.sites.list()[0]["state"] == "ok"


def test_a_check_says_why_its_pilot_will_not_take_the_command(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("glidepool.client.trials.START_SECONDS", 0.2)
    check = pool.sites.check("lab", ["true"], commands={"request_cpus": 64}, timeout=60)
    assert not check.ok and "the job asks for 64" in check.error
    assert pool.job(check.job).phase == "removed"
