"""The whole script that sites run, on Python 3.9."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from pilot.scripted import alive, inline
from processes import eventually
from sites.real import SOFTWARE

from glidepool import Pool
from glidepool.model.settings import SiteSettings
from glidepool.sites.payload import LogSummary, pilot_script, read_log

PREFIX = SOFTWARE / "python3.9"
NAME_ITSELF = "import ssl, sys; assert sys.version_info[:2] == (3, 9); print(sys.executable)"


def working(python):
    """Its real path, since a version manager's shim may work only here, or not at all."""
    if not shutil.which(python):
        return None
    run = subprocess.run([python, "-I", "-c", NAME_ITSELF], capture_output=True, text=True)
    return run.stdout.strip() or None


def find_python():
    if named := os.environ.get("GLIDEPOOL_TEST_PYTHON39"):
        return working(named) or pytest.fail(f"{named} is not a working Python 3.9")
    candidates = [f"{directory}/python3.9" for directory in [*os.get_exec_path(), PREFIX / "bin"]]
    return next(filter(None, map(working, candidates)), None)


def install_python():
    shutil.rmtree(PREFIX, ignore_errors=True)
    create = ["micromamba", "create", "-qy", "-r", SOFTWARE / "mamba", "-p", PREFIX]
    subprocess.run([*create, "--override-channels", "-c", "conda-forge", "python=3.9"], check=True)
    return working(f"{PREFIX}/bin/python3.9") or pytest.fail("the new Python 3.9 does not work")


def path_with(python, directory):
    (directory / "bin").mkdir()
    (directory / "bin/python3.9").symlink_to(python)
    return {"PATH": f"{directory}/bin:/usr/bin:/bin"}


def test_files_of_every_kind_move_and_the_guardian_clears_up(pool, tmp_path):
    python = find_python() or pytest.skip("no python3.9 on PATH or in GLIDEPOOL_TEST_PYTHON39")
    pilot = pool.start_script(env={**path_with(python, tmp_path), "no_proxy": "*"})
    assert f"starting the pilot with {tmp_path}/bin/python3.9" in pool.log
    inputs = [inline("a", b"a"), pool.blob("b", b"b" * 100_000), pool.page("c", b"c")]
    ended = pool.run("cat a b c > out; sleep 0.3", inputs=inputs, kill_signal="INT")
    assert pool.files(ended) == {"out": b"a" + b"b" * 100_000 + b"c"}
    job = int(pool.printed(pool.start("echo $$; exec sleep 100"))[0])
    pilot.kill()
    eventually(lambda: pool.resigned and not any(pool.work_dir.iterdir()))
    assert not alive(job)


@pytest.mark.sites
@pytest.mark.timeout(600)
def test_it_runs_the_jobs_of_a_real_pool(home, tmp_path, monkeypatch):
    env = path_with(find_python() or install_python(), tmp_path)
    monkeypatch.chdir(tmp_path)
    Path("in").write_bytes(data := os.urandom(200_000))
    Path("job.sh").write_text('#!/bin/sh\ncat in in > "out.$1"\n/proc/$PPID/exe -V\n')
    Path("job.sh").chmod(0o755)
    settings = SiteSettings(kind="any", cpus=2, idle_exit=2, work_dir=f"{tmp_path}/node")
    with Pool(home) as pool:
        pool.up(slots=0)
        job = {"executable": "job.sh", "transfer_input_files": "in"}
        jobs = [pool.submit({**job, "arguments": str(number)}) for number in range(6)]
        Path("pilot.sh").write_bytes(pilot_script(settings, pool.ticket()))
        run = subprocess.run(
            ["/bin/sh", "pilot.sh"], env=env, capture_output=True, text=True, timeout=60
        )
        assert run.returncode == 0, run.stdout
        assert read_log(run.stdout) == LogSummary("", os.uname().nodename)
        for number, job in enumerate(jobs):
            assert pool.wait(job, timeout=60).ok
            assert pool.logs(job).startswith("Python 3.9.")
            assert Path(f"out.{number}").read_bytes() == data * 2
    assert not any(Path("node").iterdir())
