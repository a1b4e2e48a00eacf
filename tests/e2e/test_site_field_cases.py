"""Failures that operators of the older systems met with their sites, seen through the commands."""

import os
import signal

import pytest
from cli.sites import SitePool
from processes import eventually

MISSING_LIBRARY = "error while loading shared libraries: libcrypt.so.1"


@pytest.fixture
def glidepool(tmp_path, home, pool_with):
    """`pool_with` removes the pilots afterwards: they would outlive the pool."""
    return SitePool(tmp_path, home)


def test_pilots_that_start_and_never_join_stand_out_and_the_site_recovers(glidepool, tmp_path):
    """In glideinWMS this took a comparison script on one host and a log search on another."""
    library = tmp_path / "libcrypt.so.1"
    loader = f"test -e {library} || {{ echo '{MISSING_LIBRARY}' >&2; exit 127; }}"
    (tmp_path / "tool").write_text(loader)
    glidepool.up(good={}, stale={"validate": [f"sh {tmp_path}/tool"], "backoff": 0.5})
    glidepool("run --wait --set '+DESIRED_Sites=\"good\"' -- true")
    glidepool("run --set '+DESIRED_Sites=\"stale\"' -- true")

    assert "stale" in glidepool.until_it_says("why 2", MISSING_LIBRARY)
    report = glidepool.until_it_says("site compare", MISSING_LIBRARY)
    assert "Its pilots start, but none has ever joined." in report
    stale, good = glidepool.json("site compare")
    assert stale["name"] == "stale" and stale["never_joined"] >= 1 and stale["registered"] == 0
    assert (good["started"], good["registered"], good["never_joined"]) == (1, 1, 0)
    assert MISSING_LIBRARY in glidepool("site logs stale").stdout

    eventually(lambda: glidepool.site("stale")["totals"]["failed"] >= 3)
    assert glidepool.site("stale")["state"] == "failing"
    *_, earlier, later = (p for p in glidepool.json("site pilots stale --all") if p["ended"])
    assert later["submitted"] >= earlier["submitted"] + 0.5

    library.touch()
    glidepool("wait 2 --timeout 60")
    eventually(lambda: glidepool.site("stale")["state"] == "ok")


def test_a_job_that_wants_a_gatekeeper_in_downtime_is_told_so(glidepool):
    glidepool.up(
        north={"attrs": {"GLIDEIN_Gatekeeper": "ce.north.example"}},
        south={"attrs": {"GLIDEIN_Gatekeeper": "ce.south.example"}},
    )
    glidepool("site down north --until '2090-03-11 08:00' --comment 'cooling failure'")
    glidepool("run --set '+DESIRED_Gatekeepers=\"ce.north.example\"' -- true")

    (reason,) = (line for line in glidepool("why 1").stdout.splitlines() if "cooling" in line)
    assert "north" in reason and "cooling failure" in reason and "2090-03-11 08:00" in reason
    assert glidepool.json("site pilots --all") == []

    glidepool("site up north")
    glidepool("wait 1 --timeout 60")
    assert [row["site"] for row in glidepool.json("q --by site")] == ["north"]


def test_a_job_that_keeps_losing_its_pilot_shows_where_and_why(glidepool, tmp_path):
    """The only hint used to be NumJobStarts."""
    glidepool.up(shaky={"setup": f"echo $$ > {tmp_path}/pilot", "backoff": 0.1}, steady={})
    glidepool("site down steady")
    glidepool(f"run -- sh -c 'test -e {tmp_path}/done || exec sleep 600'")
    for attempt in (1, 2):
        glidepool.until_it_says("events 1", f"Attempt {attempt} started")
        if attempt == 2:
            glidepool("site down shaky")
        os.kill(int((tmp_path / "pilot").read_text()), signal.SIGKILL)
        glidepool.until_it_says("events 1", f"Attempt {attempt} was cut short")
    (tmp_path / "done").touch()
    glidepool("site up steady")
    glidepool("wait 1 --timeout 60")

    events = glidepool.json("events 1")
    assert [e["site"] for e in events if e["kind"] == "matched"] == ["shaky", "shaky", "steady"]
    endings = [e["reason"] for e in events if e["kind"] == "evicted"]
    assert len(endings) == 2 and all("pilot" in ending for ending in endings)
    assert "Attempt 2 sent to site shaky" in glidepool("events 1").stdout
    restarts = {row[0]: row[-1] for row in glidepool.rows("q --by site")}
    assert restarts == {"shaky": "2", "steady": "0"}
    assert glidepool.site("shaky")["totals"]["restarts"] == 2


def test_a_job_that_no_site_fits_is_reported_at_once_and_may_expire(glidepool):
    """gLite kept such jobs for a day, or until their owner's proxy ran out."""
    glidepool.up(small={"cpus": 2, "attrs": {"Tapes": False}})
    kept = glidepool("run --requirements 'TARGET.Tapes == true' -- true").stderr
    assert "Warning" in kept and "TARGET.Tapes == true" in kept
    assert (
        "Cpus >= RequestCpus" in glidepool("run --cpus 64 --set expire_unmatched=1s -- true").stderr
    )

    assert "Cpus >= RequestCpus" in glidepool("wait 2 --timeout 60", status=1).stderr
    assert [job["phase"] for job in glidepool.json("q")] == ["idle", "removed"]
    assert glidepool.json("site pilots --all") == []

    glidepool.configure({"expire_unmatched": "1s"}, small={"cpus": 2, "attrs": {"Tapes": False}})
    glidepool("reconfig")
    glidepool("run --gpus 1 -- true")
    glidepool("wait 3 --timeout 60", status=1)
    (expired,) = glidepool.json("history 3")
    assert expired["phase"] == "removed" and "GPUs" in expired["reason"]


def test_a_campaign_is_a_table_of_sites_against_states_with_failures_by_reason(glidepool):
    """People used to sort each site's failures by hand."""
    glidepool.up(north={}, south={})
    (glidepool.work / "probe.sh").write_text(
        "#!/bin/sh\ncase $1 in\n"
        "data) echo 'no such dataset' >&2; exit 3 ;;\n"
        "crash) kill -SEGV $$ ;;\n"
        "silent) exit 0 ;;\n"
        "esac\ntouch result\n"
    )
    (glidepool.work / "probe.sh").chmod(0o755)
    cases = ["north fine"] * 3 + ["south fine", "south data", "south data", "south crash"]
    head = 'executable = probe.sh\narguments = $(test)\n+DESIRED_Sites = "$(site)"\n'
    queue = "queue site, test from (\n{}\n)\n".format("\n".join(cases))
    silent = "transfer_output_files = result\nqueue site, test from (\nnorth silent\n)\n"
    glidepool("submit - --wait", head + queue + silent, status=1)

    table, north, south, *_ = glidepool("q --by site").stdout.split("\n\n")
    assert [row.split() for row in table.splitlines()] == [
        ["SITE", "JOBS", "HELD", "FAILED", "SUCCEEDED", "RESTARTS"],
        ["north", "4", "1", "0", "3", "0"],
        ["south", "4", "0", "3", "1", "0"],
    ]
    assert north.startswith("north:\n  1 job held: ") and "result" in north
    _, commonest, other = south.splitlines()
    assert commonest.startswith("  2 jobs failed: exit code 3") and "no such dataset" in commonest
    assert other.startswith("  1 job failed: signal 11")
    assert [row["site"] for row in glidepool.json("q --by site --state failed")] == ["south"]
