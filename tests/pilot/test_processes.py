"""Ending whole process trees, and holding jobs to their limits."""

import errno
import signal
import sys

import pytest
from pilot.scripted import alive
from processes import eventually

LINGER = "sh -c 'echo $$; exec sleep 100'"
ESCAPES = {
    "background": f"{LINGER} &",
    "setsid": f"setsid {LINGER} &",
    "daemon": f"(setsid env -i {LINGER} &);",
    "unmarked daemon": f'bash -c "ulimit -x unlimited; setsid env -i \\$0 \\"\\$@\\" &" {LINGER};',
}


def python(code):
    return {"executable": sys.executable, "arguments": ["-S", "-c", code]}


def kill(pool, attempt):
    pool.send({"type": "kill", "attempt": attempt})
    return pool.finish(attempt)


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_kill_ends_every_process(node, escape):
    attempt = node.start(f"{ESCAPES[escape]} exec sleep 100")
    child = int(node.printed(attempt)[0])
    assert kill(node, attempt)["failure"]["cause"] == "killed"
    assert not alive(child)


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_normal_exit_ends_every_process(node, escape):
    ended = node.run(f"{ESCAPES[escape]} until [ -s out ]; do :; done", stdout="out")
    assert ended["code"] == 0
    assert not alive(int(node.files(ended)["_condor_stdout"]))


@pytest.mark.parametrize("escape", ESCAPES)
def test_another_jobs_daemon_is_left_alone(node, escape):
    before = node.start("echo; exec sleep 100")
    node.printed(before)
    keeper = node.start(f"{ESCAPES[escape]} exec sleep 100")
    daemon = int(node.printed(keeper)[0])
    kill(node, before)
    node.run(f"{ESCAPES['daemon']} true")
    assert alive(daemon)
    kill(node, keeper)
    assert not alive(daemon)


def test_a_daemon_ends_with_its_job_although_an_older_job_runs(node):
    older = node.start("exec sleep 100")
    attempt = node.start(f"{ESCAPES['daemon']} exec sleep 100")
    daemon = int(node.printed(attempt)[0])
    kill(node, attempt)
    assert not alive(daemon)
    kill(node, older)


def test_a_job_may_clean_up_on_its_own_signal(node):
    script = "trap 'echo saved; exit 0' USR1; echo ready; while :; do sleep 1; done"
    attempt = node.start(script, kill_signal="SIGUSR1")
    node.printed(attempt)
    assert kill(node, attempt)["stdout"]["text"] == "ready\nsaved\n"


def test_a_job_that_ignores_its_signal_is_killed_after_the_grace(node):
    attempt = node.start("trap '' TERM; echo ready; touch partial; sleep 100", kill_grace=0.1)
    node.printed(attempt)
    ended = kill(node, attempt)
    assert ended["signal"] == signal.SIGKILL
    assert "files" not in ended


def test_a_kill_right_behind_the_order_is_answered(node):
    order = node.order("sleep 100")
    node.send(order, {"type": "kill", "attempt": order["attempt"]})
    assert node.finish(order["attempt"])["failure"]["cause"] == "killed"


@pytest.mark.parametrize(
    ("limit", "cause"), [("duration_limit", "duration"), ("execute_limit", "execute_duration")]
)
def test_a_job_past_its_time_is_stopped_and_only_its_streams_return(node, limit, cause):
    ended = node.run("touch partial; sleep 100", stdout="out", **{limit: 0.2})
    assert ended["failure"]["cause"] == cause
    assert list(node.files(ended)) == ["_condor_stdout"]


def test_a_job_past_its_memory_is_stopped_with_the_figure(node):
    hog = python("import time; x = b'x' * (120 << 20); time.sleep(100)")
    ended = node.run(**hog, memory_limit_mib=100)
    assert ended["failure"]["cause"] == "memory"
    assert 100 < ended["usage"]["memory_kib"] / 1024 < 150


def test_the_memory_of_separate_processes_adds_up(node):
    hogs = python("import os, time; os.fork(); os.fork(); x = b'x' * (40 << 20); time.sleep(100)")
    assert node.run(**hogs, memory_limit_mib=100)["failure"]["cause"] == "memory"


def test_pages_that_forked_workers_share_count_once(node):
    code = "import os, time; x = b'x' * (60 << 20); os.fork(); os.fork(); time.sleep(0.8)"
    ended = node.run(**python(code), memory_limit_mib=100)
    assert "failure" not in ended
    assert 60 < ended["usage"]["memory_kib"] / 1024 < 100


def test_a_peak_between_samples_is_caught(node):
    ended = node.run(**python("x = b'x' * (64 << 20)"), memory_limit_mib=60)
    assert ended["failure"]["cause"] == "memory"


def test_a_small_job_is_not_charged_with_its_pilots_memory(node):
    assert "failure" not in node.run("true", memory_limit_mib=4)


def test_cpu_and_disk_are_measured_for_the_whole_tree(node):
    burn = f"{sys.executable} -S -c 'import time\nwhile time.process_time() < 0.3: pass'"
    script = f"mkdir d; head -c 3000000 /dev/urandom > d/f; (({burn}; echo) &) | cat"
    usage = node.run(script)["usage"]
    assert usage["user_cpu"] + usage["system_cpu"] >= 0.3
    assert usage["disk_kib"] >= 2900


def test_a_long_job_reports_progress(node):
    attempt = node.start(**python("import time; x = b'x' * (30 << 20); time.sleep(100)"))
    eventually(lambda: node.expect("progress", attempt)["usage"]["memory_kib"] > 30 << 10)
    kill(node, attempt)


AS_IN_CONDA = """
import os, signal, sys
def posix_spawn(*_, **__): raise NotImplementedError
os.posix_spawn = posix_spawn
for number in signal.SIGHUP, signal.SIGQUIT: signal.signal(number, signal.SIG_IGN)
from glidepool.pilot.main import main
sys.exit(main())
"""


def test_a_python_that_cannot_spawn_into_a_session_starts_jobs_alike(pool):
    pilot = pool.start_pilot(command=[sys.executable, "-c", AS_IN_CONDA])
    pilot.send_signal(signal.SIGHUP)
    ended = pool.run(executable="/bin/cat", arguments=["/proc/self/stat", "/proc/self/status"])
    words = ended["stdout"]["text"].split()
    assert words[0] == words[5], "it leads its own session"
    for mask in ("SigBlk:", "SigIgn:"):
        assert int(words[words.index(mask) + 1], 16) & 0x7FFFFFFF == 0
    assert pool.run("exit 3")["code"] == 3
    assert pool.run(executable="/nowhere")["failure"]["errno"] == errno.ENOENT
