"""Submit files whose jobs checkpoint, or run in an environment or a container."""

import os
import venv
from pathlib import Path

import pytest
from pilot.software import conda_create, directory_image, installed, registry, sif_image
from processes import eventually

STEPS = """#!/bin/sh
n=$(($(cat n 2>/dev/null || echo 0) + 1))
trap 'echo $n > n; exit 85' TERM
echo step $n
[ $n != 2 ] || { touch "$1"; sleep 100 & wait; }
echo $n > n
[ $n = 4 ] || exit 85
"""


def submit(pool, commands):
    Path("job.sub").write_text(f"output = out\n{commands}\nqueue\n")
    return pool.submit("job.sub")


def output_of(pool, commands):
    jobs = submit(pool, commands)
    assert pool.wait(jobs, timeout=30).ok, pool.why(jobs)
    return Path("out").read_text()


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_a_job_that_checkpoints_finishes_on_a_second_pilot(pool_with, join, work, transfer):
    pool = pool_with()
    Path("steps").write_text(STEPS)
    Path("steps").chmod(0o755)
    domain = ("--filesystem-domain", "lab")
    first = join(pool, *domain)
    jobs = submit(
        pool,
        f"executable = steps\narguments = {work}/waiting\ncheckpoint_exit_code = 85\n"
        f'should_transfer_files = {transfer}\n+FileSystemDomain = "lab"',
    )
    eventually(Path("waiting").exists)
    first.terminate()
    first.wait()
    join(pool, *domain)
    assert pool.wait(jobs, timeout=30).ok
    assert Path("out").read_text() == "step 1\nstep 2\nstep 3\nstep 4\n"


def test_python_is_the_virtual_environments(pool, work):
    venv.create("env", symlinks=True)
    Path("which.py").write_text("import sys; print(sys.prefix)")
    commands = "executable = python\narguments = which.py\ntransfer_input_files = which.py"
    assert output_of(pool, f"{commands}\nvirtualenv = env\ngetenv = true") == f"{work}/env\n"


@pytest.mark.sites
def test_a_program_of_a_conda_environment_runs(pool, work):
    conda_create("-p", work / "env", "xz-tools")
    commands = "executable = /bin/sh\narguments = \"-c 'command -v xz'\"\nconda_env = ./env"
    assert output_of(pool, commands) == f"{work}/env/bin/xz\n"


@pytest.mark.sites
def test_images_of_each_kind_run_and_a_broken_one_holds_its_job(pool_with, join, work, monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{installed('apptainer')}")
    join(pool := pool_with())
    sif_image(directory := directory_image(work / "root"), work / "tool.sif")
    cat = "executable = /bin/cat\ntransfer_executable = false\narguments = /etc/release"
    assert output_of(pool, f"{cat}\ncontainer_image = tool.sif") == "the image\n"
    assert output_of(pool, f"{cat}\ncontainer_image = root/") == "the image\n"
    with registry(directory) as (address, _):
        docker = f"universe = docker\ndocker_image = {address}/lab/tool"
        assert output_of(pool, f"{docker}:1") == "the image\n"
        held = submit(pool, f"{docker}:2")
        eventually(lambda: "no such tag" in str(pool.why(held)))
