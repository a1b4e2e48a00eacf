import json
import subprocess
import sys

import pytest
from processes import eventually


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    """The directory that jobs are submitted from."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def join(tmp_path):
    """Starts a pilot that shares no files with the pool, and returns its process."""
    processes = []

    def start(pool, *options):
        before = {pilot.name for pilot in pool.pilots()}
        ticket = tmp_path / f"ticket{len(processes)}"
        ticket.touch(0o600)
        ticket.write_text(json.dumps(pool.ticket()))
        command = [sys.executable, "-m", "glidepool", "pilot", "--ticket", ticket, "--cpus", "1"]
        processes.append(subprocess.Popen([*command, "--work-dir", tmp_path / "nodes", *options]))
        eventually(lambda: {pilot.name for pilot in pool.pilots()} - before)
        return processes[-1]

    (tmp_path / "nodes").mkdir()
    yield start
    for process in processes:
        process.terminate()
    for process in processes:
        process.wait()
