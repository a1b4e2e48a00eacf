"""How a job starts, and what is said about its end."""

import errno
import os
import resource
import signal

import pytest
from pilot.scripted import inline
from processes import eventually

from glidepool.pilot.disk import disk_kib
from glidepool.pilot.protocol import FAILURE_TAIL_BYTES, TAIL_BYTES


def environment(pool, **fields):
    ended = pool.run(executable="/usr/bin/env", arguments=[], **fields)
    return dict(line.split("=", 1) for line in ended["stdout"]["text"].splitlines())


def test_the_exit_code_and_both_streams_come_back(node):
    ended = node.run("echo out; echo err >&2; exit 3")
    assert ended["code"] == 3
    assert "failure" not in ended
    assert ended["stdout"] == {"text": "out\n", "skipped": 0}
    assert ended["stderr"] == {"text": "err\n", "skipped": 0}


@pytest.mark.parametrize("number", [signal.SIGSEGV, signal.SIGTERM])
def test_death_by_a_signal_is_the_jobs_own_end(node, number):
    ended = node.run(f"kill -{number} $$")
    assert ended["signal"] == number
    assert not {"code", "failure"} & ended.keys()


def test_arguments_arrive_untouched(node):
    ended = node.run(executable="/usr/bin/printf", arguments=["[%s]", "two words", "", "$é'\""])
    assert ended["stdout"]["text"] == "[two words][][$é'\"]"


def test_the_environment_is_htcondors_and_the_jobs_own(node):
    own = {"A": "x y", "OMP_NUM_THREADS": "9", "CUDA_VISIBLE_DEVICES": "0"}
    found = environment(node, environment=own, cpus=4)
    scratch = found["_CONDOR_SCRATCH_DIR"]
    assert found["TMPDIR"] == found["_CONDOR_JOB_IWD"] == scratch
    assert (found["A"], found["OMP_NUM_THREADS"], found["MKL_NUM_THREADS"]) == ("x y", "9", "4")
    assert (found["CUDA_VISIBLE_DEVICES"], found["NVIDIA_VISIBLE_DEVICES"]) == ("10000", "none")
    assert "/usr/bin" in found["PATH"].split(":")
    assert "HOME" not in found
    assert environment(node, environment={"PATH": "/mine"})["PATH"] == "/mine"


def test_every_variable_that_htcondor_sets_for_programs_is_set(node, corpus):
    sample = (corpus / "htcondor-output/job_sandbox_env.txt").read_text().splitlines()
    names = {line.partition("=")[0] for line in sample[sample.index("A=1") :] if "=" in line}
    missing = names - environment(node).keys() - {"A", "B", "PWD", "SHLVL", "_"}
    assert all(any(w in name for w in ("CHIRP", "ANCESTOR", "_BIN", "_PIDS")) for name in missing)


def test_both_ads_are_on_file(node):
    for job_ad in ("Long = 123456789\n", "S = 1\n"):
        ended = node.run("cat $_CONDOR_JOB_AD $_CONDOR_MACHINE_AD", job_ad=job_ad)
        assert ended["stdout"]["text"] == job_ad + 'Name = "node"\nCpus = 1\n'


def test_a_job_inherits_nothing_from_its_pilot(pool):
    def meddle():
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2, signal.SIGCHLD])

    with open(os.devnull) as extra, open(os.devnull) as lock:
        fds = [extra.fileno(), lock.fileno()]
        pool.start_pilot("--lock-fd", lock.fileno(), pass_fds=fds, preexec_fn=meddle)
    assert pool.run("ls /proc/$$/fd; true")["stdout"]["text"].split() == ["0", "1", "2"]
    text = pool.run(executable="/bin/cat", arguments=["/proc/self/status"])["stdout"]["text"]
    status = dict(line.split(":\t", 1) for line in text.splitlines())
    libc_internal = 0b11 << 31
    assert int(status["SigBlk"], 16) == int(status["SigIgn"], 16) & ~libc_internal == 0
    assert status["NSsid"] == status["NSpid"]


@pytest.mark.parametrize("hard", [40, 1024])
def test_a_low_open_file_limit_binds_the_jobs_but_not_the_pilot(pool, hard):
    pool.start_pilot(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (40, hard)))
    attempts = [pool.start("ulimit -n; exec sleep 100") for _ in range(60)]
    assert {pool.printed(attempt)[0] for attempt in attempts} == {"40"}

    chatty = pool.start("head -c 9000000 /dev/urandom; echo end; exec sleep 100")
    eventually(lambda: pool.read(chatty, offset=9000000) == (9000000, b"end\n"))
    eventually(lambda: disk_kib(pool.work_dir) < 4000)
    pool.send({"type": "kill", "attempt": chatty})
    assert pool.finish(chatty)["stdout"]["skipped"] == 9000004 - TAIL_BYTES


def test_a_job_on_a_shared_file_system_runs_in_place(node, tmp_path):
    (tmp_path / "in").write_text("hello")
    (tmp_path / "log").write_text("an earlier run")
    (tmp_path / "job").write_text("#!/bin/sh\ncat; echo ' world' >&2; touch made $TMPDIR/temp")
    (tmp_path / "job").chmod(0o755)
    ended = node.run(executable="job", iwd=str(tmp_path), stdin="in", stdout="log", stderr="log")
    assert ended["code"] == 0
    assert not {"files", "stdout", "stderr"} & ended.keys()
    assert (tmp_path / "log").read_text() == "hello world\n"
    assert (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("fields", "cause", "number"),
    [
        ({"iwd": "/no/such/place"}, "iwd", errno.ENOENT),
        ({"stdin": "absent"}, "stdin", errno.ENOENT),
        ({"stderr": "absent/err"}, "stdout", errno.ENOENT),
        ({"executable": "absent"}, "exec", errno.ENOENT),
        ({"executable": "/etc/passwd"}, "exec", errno.EACCES),
        ({"arguments": ["a\0b"]}, "exec", 0),
        ({"environment": {"A=B": "c"}}, "exec", 0),
    ],
)
def test_a_job_that_cannot_start_says_why(node, fields, cause, number):
    ended = node.run(**fields)
    assert (ended["failure"]["cause"], ended["failure"]["errno"]) == (cause, number)
    assert not {"code", "seconds", "usage"} & ended.keys()


@pytest.mark.parametrize(
    ("script", "hint"),
    [
        (b"echo hi\n", "#!/bin/sh"),
        (b"#!/bin/sh\r\necho hi\r\n", "Windows line ends"),
        (b"#!/no/python\n", "lacks '/no/python'"),
    ],
)
def test_a_script_that_cannot_start_gets_a_hint(node, script, hint):
    ended = node.run(executable="job", inputs=[inline("job", script, 0o755)])
    assert hint in ended["failure"]["message"]


def test_a_fifo_for_a_stream_does_not_hang_the_pilot(node, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    assert node.run("cat", iwd=str(tmp_path), stdin="fifo")["code"] == 0
    assert node.run("echo", iwd=str(tmp_path), stdout="fifo")["failure"]["cause"] == "stdout"


def test_only_the_end_of_a_stream_is_kept(node):
    tail = node.run("head -c 5000000 /dev/zero | tr '\\0' x; echo end")["stdout"]
    assert tail == {"text": "x" * (TAIL_BYTES - 4) + "end\n", "skipped": 5000004 - TAIL_BYTES}


def test_a_failed_job_brings_the_end_of_its_stream_files(node):
    tail = node.run("seq 10000 >&2; exit 1", stderr="_condor_stderr")["stderr"]
    assert len(tail["text"]) == FAILURE_TAIL_BYTES
    assert tail["text"].endswith("\n10000\n")


@pytest.mark.parametrize("fields", [{}, {"stdout": "_condor_stdout"}])
def test_a_stream_can_be_read_while_the_job_runs(node, fields):
    attempt = node.start("echo first; exec sleep 100", **fields)
    eventually(lambda: node.read(attempt) == (0, b"first\n"))
    assert node.read(attempt, offset=2) == (2, b"rst\n")
    assert node.read(attempt, offset=6) == (6, b"")
    node.send({"type": "kill", "attempt": attempt})
    node.finish(attempt)
    assert node.read(attempt) == (0, b"")


def test_a_repeated_order_runs_once(node, tmp_path):
    order = node.order("echo run >> count", iwd=str(tmp_path))
    node.send(order, order)
    node.finish(order["attempt"])
    assert (tmp_path / "count").read_text() == "run\n"
