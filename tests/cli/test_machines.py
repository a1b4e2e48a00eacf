"""Starting and stopping a pool, and adding and draining pilots, from the command line."""

import shutil
import stat
from pathlib import Path

import pytest
from cli.commands import Glidepool
from processes import eventually

EXAMPLE = Path(__file__).parents[2] / "examples" / "life"


@pytest.fixture
def glidepool(tmp_path, home):
    """With no pool running yet."""
    return Glidepool(tmp_path / "work", home)


def test_the_example_starts_a_pool_and_leaves_its_reports(glidepool):
    leftovers = shutil.ignore_patterns("*.report", "*.log")
    shutil.copytree(EXAMPLE, glidepool.work, dirs_exist_ok=True, ignore=leftovers)
    done = glidepool("submit life.sub --wait")
    assert "Started a pool" in done.stderr
    assert done.stdout == "Submitted 6 jobs to cluster 1.\n6 jobs succeeded.\n"
    assert "generation 1103 with 116 cells" in (glidepool.work / "r-pentomino.report").read_text()


def test_the_queue_and_the_slots_outlast_down_and_up(glidepool):
    assert "glidepool up --slots N" in glidepool("up").stdout
    assert "No pilots" in glidepool("status").stdout
    glidepool("run --set hold=true -- true")
    assert "is running" in glidepool("up --slots 3").stdout
    assert "1 unfinished job" in glidepool("down").stdout
    assert "No pool is running" in glidepool("down").stdout
    assert "3 slots" in glidepool("up").stdout
    glidepool("release 1")
    glidepool("wait 1")
    assert glidepool.json("status")[0]["total"]["Cpus"] == 3


def test_in_the_foreground_the_command_is_the_server(glidepool, home):
    with glidepool.started("up --foreground --slots 1") as server:
        eventually((home / "server.sock").exists)
        glidepool("run --wait -- true")
        assert int((home / "server.pid").read_text()) == server.pid
        glidepool("down")
        assert server.wait() == 0


def test_a_pilot_joins_with_a_ticket_and_leaves_when_drained(glidepool):
    glidepool("up")
    assert "listen" in glidepool("pilot --write-ticket node.ticket").stderr
    assert stat.S_IMODE((glidepool.work / "node.ticket").stat().st_mode) == 0o600
    assert "already exists" in glidepool("pilot --write-ticket node.ticket", status=1).stderr
    with glidepool.started("pilot --ticket node.ticket --cpus 5 --resource Tapes=2") as pilot:
        assert glidepool("run --wait -- echo far away").stdout == "far away\n"
        (row,) = glidepool.rows("status")
        assert row[1:6] + row[-3:] == ["local", "idle", "5", "of", "5", "2", "of", "2"]
        assert "nobody" in glidepool("drain nobody", status=1).stderr
        assert glidepool(f"drain {row[0]}").stdout.startswith(f"{row[0]} takes no more jobs")
        assert pilot.wait() == 0


def test_a_pilot_with_no_ticket_joins_the_local_pool_and_shares_its_files(glidepool):
    glidepool("up")
    with glidepool.started("pilot --cpus 1") as pilot:
        assert glidepool("run --wait -- pwd -P").stdout == f"{glidepool.work.resolve()}\n"
        pilot.terminate()
        pilot.wait()
