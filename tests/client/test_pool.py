"""The Python API, on a real pool."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from glidepool import GlidepoolError, UnknownJob, WaitTimeout

IDLE = {"executable": "/bin/true", "requirements": False}
UNTIL_GO = "until test -e go; do sleep 0.05; done"


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")


def test_the_manuals_first_example(pool, capsys):
    manual = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1], {})
    assert capsys.readouterr().out == "[4, 9, 16]\n"


def test_items_are_data_and_values_may_be_python_ones(pool):
    inputs = [Path("a"), Path("b")]
    for path in inputs:
        path.write_text(path.name)
    commands = {"executable": "/bin/cat", "arguments": "$(name)", "log": None, "getenv": False}
    jobs = pool.submit(
        {**commands, "transfer_input_files": inputs, "+Note": '"$(note)"'},
        items=({"name": path, "note": "$(Process)"} for path in inputs),
        count=2,
    )
    assert pool.wait(jobs).ok
    found = list(pool.jobs(jobs, attributes=["Note"]))
    assert [pool.logs(job) for job in found] == ["a", "a", "b", "b"]
    assert found[0].attributes == {"Note": "$(Process)"}


def test_a_submit_file_may_make_several_clusters(pool):
    Path("two.sub").write_text("executable = /bin/true\nqueue $(n)\nexecutable = /bin/false\nqueue")
    jobs = pool.submit(Path("two.sub"), macros={"n": 2})
    assert (jobs.clusters, jobs.cluster, jobs.total) == ({1: 2, 2: 1}, 1, 3)
    progress = pool.wait(jobs)
    assert (progress.ok, progress.phases) == (False, {"succeeded": 2, "failed": 1})
    assert [(job.id, job.exit_code) for job in pool.history()] == [
        ("2.0", 1),
        ("1.1", 0),
        ("1.0", 0),
    ]
    with pytest.raises(GlidepoolError, match="own queue statement"):
        pool.submit("two.sub", count=2)


def test_run_with_an_environment_of_its_own(pool, monkeypatch):
    monkeypatch.setenv("MINE", "x")
    job = pool.run(["sh", "-c", 'echo "$MINE$ITS" >&2; kill $$'], env={"ITS": "a 'b' $(c)"})
    pool.wait(job)
    assert pool.logs(job, stderr=True) == "a 'b' $(c)\n"
    assert (pool.job(job).exit_code, pool.job(job).exit_signal) == (None, signal.SIGTERM)


def test_queries_hide_the_pages(pool):
    jobs = pool.submit(IDLE, count=12_000)
    assert [job.proc for job in pool.jobs(jobs)] == list(range(12_000))
    assert sum(1 for _ in pool.jobs(limit=11_000)) == 11_000
    assert pool.summary(constraint="ProcId % 2 == 0").phases == {"idle": 6000}
    assert list(pool.history(phases=["idle"])) == []


def test_actions_report_what_they_did(pool):
    pool.submit(IDLE, count=3)
    assert pool.hold("1.0", reason="mine") == (1, {})
    assert pool.job("1.0").reason.startswith("mine")
    assert pool.release(1) == (1, {"idle": 2})
    assert pool.edit(1, values={"requirements": True}, constraint="ProcId == 0").changed == 1
    assert pool.wait("1.0").ok
    assert pool.remove(1) == (2, {"succeeded": 1})


def test_no_ids_never_means_every_job(pool):
    pool.submit(IDLE)
    with pytest.raises(GlidepoolError, match="Name the jobs"):
        pool.remove(*[])
    with pytest.raises(GlidepoolError, match=r"such as '12\.3'"):
        pool.remove(1.0)
    with pytest.raises(UnknownJob, match="no job 2"):
        pool.remove(1, 2)
    assert pool.job(1).phase == "idle"


def test_a_timeout_says_how_far_the_jobs_got(pool):
    with pytest.raises(WaitTimeout) as raised:
        pool.wait(pool.submit(IDLE), timeout=0.05)
    assert raised.value.progress.phases == {"idle": 1}


def test_a_wait_outlasts_the_death_of_the_server(pool):
    updates = pool.watch(pool.run(["sh", "-c", UNTIL_GO]), every=0.05)
    next(updates)
    os.kill(pool.info()["pid"], signal.SIGKILL)
    assert any(not progress.connected for progress in updates)
    pool.up()
    Path("go").touch()
    assert list(updates)[-1].ok


def test_following_goes_on_across_attempts(pool):
    script = f"test -e again && echo second && exit; echo first; touch again; {UNTIL_GO}; exit 1"
    pieces = pool.stream(pool.run(["sh", "-c", script], max_retries=1), follow=True)
    assert next(pieces) == (b"first\n", 1, 0)
    Path("go").touch()
    assert list(pieces) == [(b"second\n", 2, 0)]
    assert pool.logs(1, attempt=1) == "first\n"


def test_following_outlasts_the_death_of_the_server(pool):
    pieces = pool.stream(pool.run(["sh", "-c", f"echo one; {UNTIL_GO}; echo two"]), follow=True)
    assert next(pieces).data == b"one\n"
    os.kill(pool.info()["pid"], signal.SIGKILL)
    with ThreadPoolExecutor(1) as thread:
        rest = thread.submit(list, pieces)
        Path("go").touch()
        pool.up()
        assert rest.result() == [(b"two\n", 1, 0)]


def test_threads_share_a_pool(pool):
    def echo(number):
        job = pool.run(["echo", str(number)])
        pool.wait(job)
        return int(pool.logs(job))

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(echo, range(24))) == list(range(24))
