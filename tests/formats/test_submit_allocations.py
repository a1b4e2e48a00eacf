"""Containers, environments, credentials and storage, as a submit file names them."""

import pytest
from formats.submitting import ads, read

from glidepool.formats.submit import SubmitError

SIF = b"#!/usr/bin/env run-singularity\n\0SIF_MAGIC\0"


@pytest.fixture
def submit(tmp_path):
    def submit(lines, executable="/bin/true", **options):
        text = f"executable = {executable}\n{lines}\nqueue"
        return read(text, tmp_path, **{"check_files": True, "strict": True} | options)

    for name in ("key", "plugin.py"):
        (tmp_path / name).write_text("x")
    (tmp_path / "tools.sif").write_bytes(SIF)
    (tmp_path / "tree").mkdir()
    return submit


@pytest.mark.parametrize(
    "lines",
    [
        "container_image = docker://debian",
        "container_image = tools.sif",
        "container_image = tree",
        "container_image = /cvmfs/unpacked/debian",
        "container_image = /on/the/node.sif\ntransfer_container = false",
        "universe = docker\ndocker_image = debian",
        '+SingularityImage = "/cvmfs/image"',
        "checkpoint_exit_code = 85\ntransfer_checkpoint_files = state",
        "when_to_transfer_output = ON_EXIT_OR_EVICT",
        "request_memory = 1G, 2G",
        "request_memory = 1G\nretry_request_memory = 4G",
        "request_memory = 1G\nretry_request_memory_increase = 1G\nretry_request_memory_max = 4G",
        "output_destination = davs://host/results",
        'transfer_input_files = osdf:///f\ntransfer_output_remaps = "a = s3://bucket/a"',
        "transfer_plugins = box,tar = plugin.py",
        "x509userproxy = key\nscitokens_file = key",
        "s3_access_key_id_file = key\naws_secret_access_key_file = key\naws_region = eu-west-1",
        '+JobFlavour = "LongLunch"',
        "conda_env = analysis",
        "virtualenv = tree",
    ],
)
def test_what_is_honoured_draws_no_remark(submit, lines):
    submission = submit(lines)
    assert (submission.unsupported, submission.warnings) == ([], [])


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("container_image = absent.sif", "absent.sif' does not exist"),
        ("container_image = key", "neither a SIF file nor a directory"),
        ("x509userproxy = absent", "cannot read the credential .* for x509userproxy"),
        ("scitokens_file = tree", "for scitokens_file: Is a directory"),
        ("s3_secret_access_key_file = absent", "for s3_secret_access_key_file"),
        ("use_scitokens = true", "BEARER_TOKEN_FILE is not set"),
        ("transfer_plugins = box=absent.py", "absent.py' does not exist"),
        ("transfer_plugins = plugin.py", "is not SCHEME=PLUGIN"),
        ("output_destination = results", "use output_directory"),
        ('+JobFlavour = "workdya"', "Did you mean workday"),
        ("+JobFlavour = workday", "double quotes"),
        ("virtualenv = absent", "the environment .* does not exist"),
        ("conda_env = ./key", "is not a directory"),
        ("conda_env = analysis\nvirtualenv = tree", "Use only one"),
    ],
)
def test_a_mistake_is_refused_at_its_line(submit, lines, complaint):
    with pytest.raises(SubmitError, match=complaint) as caught:
        submit(lines)
    assert caught.value.line == 2 + lines.count("\n")


def test_the_usual_proxy_must_be_there_too(submit, tmp_path):
    [ad] = ads(submit("use_x509userproxy = true", environ={"X509_USER_PROXY": "key"}))
    assert ad["x509userproxy"] == f"{tmp_path}/key"
    with pytest.raises(SubmitError, match="for use_x509userproxy"):
        submit("use_x509userproxy = true", environ={"X509_USER_PROXY": "absent"})


def test_a_bare_executable_is_the_environments_unless_it_is_here(submit, tmp_path):
    [ad] = ads(submit("conda_env = analysis", "python"))
    assert (ad["Cmd"], ad["TransferExecutable"]) == ("python", False)
    assert ad["CondaEnvironment"] == "analysis"

    (tmp_path / "python").write_text("#!/bin/sh\n")
    [ad] = ads(submit("virtualenv = tree", "python"))
    assert (ad["Cmd"], ad.get("transferexecutable")) == (f"{tmp_path}/python", None)
    assert ad["VirtualEnvironment"] == f"{tmp_path}/tree"
