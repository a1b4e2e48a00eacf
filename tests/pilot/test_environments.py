"""What a job gets from the site's setup, a conda or virtual environment, and its credentials."""

import os
import shutil
import sys
import venv

import pytest
from pilot.scripted import alive, inline
from pilot.software import conda_create, installed
from processes import eventually

PLAIN = {"PATH": "/usr/bin:/bin"}


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def variables(pool, **fields):
    ended = pool.run(executable="/usr/bin/env", arguments=["-0"], **fields)
    assert "failure" not in ended, ended["failure"]
    return dict(entry.split("=", 1) for entry in ended["stdout"]["text"].split("\0") if entry)


def refusal(pool, **fields):
    failure = pool.run(**fields)["failure"]
    assert failure["cause"] == "exec"
    return failure["message"]


@pytest.fixture
def bare(pool):
    """A pilot on a node with no conda."""
    pool.start_pilot(env={**PLAIN, "CONDA_EXE": "", "MAMBA_EXE": ""})
    return pool


def test_jobs_get_what_setup_exports_and_nothing_of_a_fetched_python(pool, tmp_path):
    wrapper = f'export PATH=/pilot:$PATH LD_LIBRARY_PATH=/pilot; exec {sys.executable} "$@"'
    script(tmp_path / "python/bin/python3", wrapper)
    archive = shutil.make_archive(tmp_path / "python", "tar", tmp_path, "python")
    setup = "export PATH=/site/bin LD_LIBRARY_PATH=/site/lib ODD='a \"b\" $c' UNSET"
    pool.start_script(setup=setup, python_url=archive)
    assert "/python/bin/python3" in pool.log
    found = variables(pool)
    assert (found["PATH"], found["LD_LIBRARY_PATH"]) == ("/site/bin", "/site/lib")
    assert found["ODD"] == 'a "b" $c'
    assert not [name for name in found if name.startswith(("PYTHONH", "LC_", "gp_", "UNSET"))]


def test_a_path_from_getenv_is_merged_with_what_setup_loaded(pool):
    site = {"PATH": "/module/bin:/usr/bin:/bin", "TOOL": "site"}
    pool.start_pilot("--pass-env=PATH", "--pass-env=TOOL", env=site)
    own = {"PATH": "/usr/local/bin:/home/ann/bin:/usr/bin", "TOOL": "job"}
    found = variables(pool, environment=own)
    assert found["PATH"] == "/home/ann/bin:/module/bin:/usr/bin:/bin:/usr/local/bin"
    assert found["TOOL"] == "job"


def test_a_sites_transfer_plugins_reach_its_pilots(pool, tmp_path):
    answer = "printf '%s\\n' 'SupportedMethods = \"tape\"' 'MultipleFileSupport = true'"
    pool.start_script(transfer_plugins=(str(script(tmp_path / "a b's/plugin", answer)),))
    assert "tape" in pool.hello["attributes"]["HasFileTransferPluginMethods"].split(",")


def test_a_bare_name_is_found_in_a_virtual_environment(node, tmp_path):
    venv.create(path := str(tmp_path / "my venv"), symlinks=True)
    program = {"executable": "python", "arguments": ["-c", "import sys; print(sys.prefix)"]}
    ended = node.run(**program, virtualenv=path, environment={**PLAIN, "PYTHONHOME": "/elsewhere"})
    assert ended["stdout"]["text"] == f"{path}\n"
    assert f"nosuch: it is not in {path}" in refusal(node, executable="nosuch", virtualenv=path)


def test_a_virtual_environment_that_is_absent_or_has_lost_its_python_is_refused(node, tmp_path):
    assert f"there is no {tmp_path}/bin/python" in refusal(node, virtualenv=str(tmp_path))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to("/opt/gone/python3")
    assert "made with /opt/gone/python3" in refusal(node, virtualenv=str(tmp_path))


def test_without_conda_an_environments_scripts_are_run_once_for_all_jobs(bare, tmp_path):
    prefix = tmp_path / "env"
    script(prefix / "bin/tool", 'echo "$DATA $SEED $CUDA_VISIBLE_DEVICES $PATH"')
    hook = f"echo >> {tmp_path}/runs; export DATA=$CONDA_PREFIX/data CUDA_VISIBLE_DEVICES=0"
    script(prefix / "etc/conda/activate.d/tool.sh", hook)
    attempts = [
        bare.start(executable="tool", conda=str(prefix), environment={**PLAIN, "SEED": str(seed)})
        for seed in range(3)
    ]
    for seed, attempt in enumerate(attempts):
        printed = bare.finish(attempt)["stdout"]["text"].split()
        assert printed == [f"{prefix}/data", str(seed), "10000", f"{prefix}/bin:/usr/bin:/bin"]
    assert (tmp_path / "runs").read_text() == "\n"
    assert "no such directory" in refusal(bare, conda="/no/such/env")
    assert "give its path" in refusal(bare, conda="analysis", environment=PLAIN)


def test_an_activation_that_hangs_ends_with_its_last_job(bare, tmp_path):
    hook = f"echo $$ > {tmp_path}/new; mv {tmp_path}/new {tmp_path}/pid; sleep 100"
    script(tmp_path / "env/etc/conda/activate.d/slow.sh", hook)
    attempt = bare.start(conda=str(tmp_path / "env"), environment=PLAIN)
    eventually((tmp_path / "pid").exists)
    assert bare.run("true")["code"] == 0
    bare.send({"type": "kill", "attempt": attempt})
    assert bare.finish(attempt)["failure"]["cause"] == "killed"
    eventually(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_credentials_are_named_in_variables_and_do_not_come_back(node):
    names = {"proxy": ".p", "token": ".t", "s3_key_id": ".k", "s3_secret": ".s"}
    ended = node.run(
        'cat "$X509_USER_PROXY" "$BEARER_TOKEN_FILE" "$AWS_SHARED_CREDENTIALS_FILE"; '
        "echo $AWS_REGION",
        inputs=[inline(name, f"{kind}\n".encode(), 0o600) for kind, name in names.items()],
        credentials={**names, "s3_region": "north"},
        environment={"X509_USER_PROXY": "/tmp/of-the-submit-host"},
    )
    assert ended["stdout"]["text"].splitlines() == [
        *("proxy", "token", "[default]", "aws_access_key_id = s3_key_id"),
        *("aws_secret_access_key = s3_secret", "north"),
    ]
    assert node.files(ended) == {}
    eventually(lambda: not list(node.work_dir.glob("*/*.annex")))


def test_a_node_whose_apptainer_does_not_work_offers_no_containers(pool, tmp_path):
    script(tmp_path / "bin/apptainer", "echo 'ERROR  : No user namespaces' >&2; exit 1")
    pool.start_pilot(env={"PATH": f"{tmp_path}/bin"})
    assert "HasContainer" not in pool.hello["attributes"]
    assert "No user namespaces" in pool.log
    assert "no Apptainer that works" in refusal(pool, image=str(tmp_path))


@pytest.mark.sites
@pytest.mark.parametrize("tool", ["micromamba", "conda"])
def test_a_real_conda_environment_is_activated_by_name_and_by_path(pool, tmp_path, tool):
    conda_create("-p", prefix := tmp_path / "envs/analysis", "xz-tools")
    (prefix / "conda-meta/state").write_text('{"env_vars": {"ONLY_BY_ACTIVATION": "yes"}}')
    (tmp_path / "bin").mkdir()
    program = installed(tool) / tool if tool == "conda" else shutil.which(tool)
    os.symlink(program, tmp_path / "bin" / tool)
    places = {"CONDA_ENVS_PATH": str(prefix.parent), "MAMBA_ROOT_PREFIX": str(tmp_path)}
    pool.start_pilot(env={"PATH": f"{tmp_path}/bin", "CONDA_EXE": "", "MAMBA_EXE": "", **places})
    for name in ("analysis", str(prefix)):
        ended = pool.run("command -v xz; echo $ONLY_BY_ACTIVATION", conda=name, environment=PLAIN)
        assert ended.get("stdout", {}).get("text") == f"{prefix}/bin/xz\nyes\n", ended
    assert "conda environment nosuch" in refusal(pool, conda="nosuch", environment=PLAIN)
