"""Running, watching and changing jobs from the command line, on a real pool."""

import json
import re
import shlex
import signal

import pytest
from cli.commands import Glidepool
from processes import eventually

NEVER = "run --requirements false"
ESCAPE = "\x1b]0;title\x07"


@pytest.fixture
def glidepool(pool, tmp_path):
    return Glidepool(tmp_path / "work", pool.home)


def phases(glidepool, ids=""):
    return [job["phase"] for job in glidepool.json(f"q {ids}")]


def test_run_passes_arguments_exactly(glidepool):
    words = ["two words", "", "it's", '"', "$HOME $(Process) $$(Name)", "a\nb", "\\", "--", "é"]
    done = glidepool(f"run --wait -- printf '<%s>' {shlex.join(words)}")
    assert done.stdout == "".join(f"<{word}>" for word in words)


def test_run_is_here_with_the_callers_environment(glidepool):
    glidepool.environment["GREETING"] = "it's 'a; b'"
    done = glidepool("run --wait sh -c 'pwd -P; echo $GREETING; echo aside >&2'")
    assert done.stdout == f"{glidepool.work.resolve()}\nit's 'a; b'\n"
    assert "aside\n" in done.stderr


def test_run_with_inputs_uses_scratch_and_brings_results_back(glidepool):
    for name in ("sent", "other"):
        (glidepool.work / name).write_text("data")
    script = "'test ! -e other && cp sent copy && cat'"
    glidepool(f"run --wait --input sent --stdin sent --output out -- sh -c {script}")
    assert [(glidepool.work / name).read_text() for name in ("copy", "out")] == ["data"] * 2
    assert glidepool("logs 1").stdout == "data"


def test_submit_from_a_pipe_with_macros_and_json(glidepool):
    description = "executable = /bin/echo\narguments = $(word)\nqueue 2"
    reply = json.loads(glidepool("submit - --wait word=hi --json", description).stdout)
    assert reply["clusters"] == [{"id": 1, "jobs": 2}]
    assert (reply["ok"], reply["phases"]) == (True, {"succeeded": 2})
    assert glidepool("logs 1.1").stdout == "hi\n"
    assert "Name one, such as 1.0" in glidepool("logs 1", status=1).stderr


def test_a_failure_is_explained_listed_and_retried(glidepool):
    glidepool("run -- sh -c 'test -e fixed || { echo no such thing >&2; exit 3; }'")
    complaint = glidepool("wait 1", status=1).stderr
    assert "exit code 3" in complaint
    assert "| no such thing" in complaint
    assert glidepool.rows("q")[0][:3] == ["1.0", "failed", "3"]
    assert "glidepool why 1" in glidepool("q").stdout
    assert glidepool.json("why")[0]["job"] == "1.0"

    (glidepool.work / "fixed").touch()
    glidepool("retry 1")
    assert glidepool("wait 1").stdout == "1 job succeeded.\n"
    (job,) = glidepool.json("history")
    assert (job["id"], job["exit_code"], job["attempts"]) == ("1.0", 0, 2)
    kinds = [event["kind"] for event in glidepool.json("events 1.0")]
    assert (kinds[0], kinds.count("terminated")) == ("submitted", 2)


def test_many_jobs_get_a_row_per_cluster_with_failures_by_exit_code(glidepool):
    description = "shell = exit $(Step)\nbatch_name = sweep\nqueue 3 from (\n" + "x\n" * 8 + ")"
    glidepool("submit - --wait", description, status=1)
    (row,) = map(" ".join, glidepool.rows("q"))
    assert row.startswith("1 sweep")
    assert "exit code 1 (8)" in row
    assert "exit code 2 (8)" in row
    assert len(glidepool.rows("q 1")) == len(glidepool.json("q")) == 24
    assert len(glidepool.rows("q --state failed --constraint 'ExitCode == 2'")) == 8
    assert [row[0] for row in glidepool.rows("history --limit 2")] == ["1.23", "1.22"]


@pytest.mark.parametrize("need", ["--memory 900TB", "--requirements 'Arch == \"VAX\"'"])
def test_the_edit_that_why_suggests_lets_the_job_run(glidepool, need):
    glidepool(f"run {need} -- true")
    (suggestion,) = re.findall(r"glidepool (edit .*)", glidepool("why 1").stdout)
    glidepool(suggestion)
    glidepool("wait 1")


def test_edit_takes_units_and_attributes(glidepool, pool):
    glidepool(f"{NEVER} -- true")
    glidepool("""edit 1 request_memory=4GB priority=5 '+Project="x"' Size=2*3 'arguments=a b'""")
    job = pool.job(1, attributes=["RequestMemory", "JobPrio", "Project", "Size"])
    assert list(job.attributes.values()) == [4096, 5, "x", 6]
    assert job.command[1:] == ["a", "b"]


def test_hold_release_and_rm(glidepool):
    glidepool(f"{NEVER} --count 3 -- true")
    assert glidepool("hold 1.0 1.1 --reason 'bad input'").stdout == "Held 2 jobs.\n"
    assert "bad input" in glidepool("wait 1.0", status=1).stderr
    assert glidepool("release --constraint 'ProcId == 1'").stdout == "Released 1 job.\n"
    assert "1 idle" in glidepool("release 1.2", status=1).stderr
    assert phases(glidepool) == ["held", "idle", "idle"]
    assert glidepool("rm --all").stdout == "Removed 3 jobs.\n"
    assert "removed" in glidepool("wait 1", status=1).stderr


def test_an_unknown_id_is_an_error_and_changes_nothing(glidepool):
    glidepool(f"{NEVER} -- true")
    for command in ("q", "q --json", "history", "wait", "why", "logs", "events", "rm 1", "hold 1"):
        assert "no job 1.7" in glidepool(f"{command} 1.7", status=1).stderr
    assert phases(glidepool) == ["idle"]


def test_a_bad_constraint_is_refused(glidepool):
    assert glidepool("q --json --constraint 'a =='", status=1).stdout == ""


def test_wait_says_why_nothing_runs_and_ctrl_c_leaves_the_job(glidepool):
    with glidepool.started("run --wait --cpus 9999 -- true") as process:
        assert any("9999" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == 130
    assert "Timed out with 1 idle" in glidepool("wait 1 --timeout 0", status=1).stderr


def test_logs_follows_a_running_job(glidepool):
    glidepool("run -- sh -c 'echo one; until test -e go; do sleep 0.05; done; echo two'")
    with glidepool.started("logs -f 1") as process:
        assert process.stdout.readline() == "one\n"
        assert glidepool.json("status")[0]["jobs"] == ["1.0"]
        (glidepool.work / "go").touch()
        assert (process.stdout.read(), process.wait()) == ("two\n", 0)


def test_logs_says_when_the_start_was_not_kept(glidepool):
    glidepool("run --wait -- seq 100000")
    done = glidepool("logs 1")
    assert done.stdout.endswith("\n100000\n")
    assert "bytes not kept" in done.stderr


def test_only_logs_lets_a_job_steer_the_terminal(glidepool):
    job = shlex.join(["sh", "-c", 'echo "$0"; echo "$0" >&2; exit 1', ESCAPE])
    for line in (f"run --wait -- {job}", "q", "history", "why 1", "wait 1"):
        shown = glidepool.on_terminal(line)
        assert ESCAPE not in shown
        assert r"\x1b]0;title\x07" in shown
    assert ESCAPE in glidepool.on_terminal("logs 1")


def test_a_terminal_gets_a_progress_bar(glidepool):
    glidepool("run --count 3 -- true")
    eventually(lambda: phases(glidepool) == ["succeeded"] * 3)
    assert "3/3" in glidepool.on_terminal("wait 1")
    assert glidepool("wait 1").stderr == ""
