"""Paths under the directories that sites share."""

import os

import pytest
from formats.submitting import ads, options, read
from hypothesis import given
from hypothesis import strategies as st

from glidepool.formats.submit import SubmitError, describe_jobs

SHARED = ("/far", "/far/deep", "/other/")


@pytest.fixture
def submit(tmp_path):
    def submit(lines, queue="", shared=SHARED):
        text = f"executable = /bin/true\n{lines}\nqueue {queue}"
        return read(text, tmp_path, check_files=True, strict=True, shared_paths=shared)

    return submit


def used(submission):
    return [ad.get("usessharedpaths") or "" for ad in ads(submission)]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("", ""),
        ("transfer_input_files = /far/a, /far/deep/b, /bin/sh, https://h/far/c", "/far,/far/deep"),
        ("transfer_input_files = /far/deep/../deeper", "/far"),
        ("transfer_input_files = /far/../other/x", "/other"),
        ("input = /other/in", "/other"),
        ("executable = /far/run", "/far"),
        ("container_image = /far/tools.sif", "/far"),
        ('+SingularityImage = "/far/tools.sif"', "/far"),
        ("conda_env = /far/env", "/far"),
        ("virtualenv = /other/env", "/other"),
        ("initialdir = /far/run\ninput = in\noutput = ../deep/out", "/far,/far/deep"),
        ("error = /other/logs/err", "/other"),
        ('transfer_output_remaps = "a = /far/x/a; b = /other/b; c = s3://far/c"', "/far,/other"),
        ("output_directory = /far/results", "/far"),
        ("transfer_plugins = box=/far/box.py", "/far"),
        ("shared_paths = /other/data, /far", "/far,/other"),
    ],
)
def test_a_shared_path_need_not_be_here_and_steers_its_job(submit, lines, expected):
    assert used(submit(lines)) == [expected]


def test_each_job_uses_only_the_directories_of_its_own_files(submit):
    jobs = submit("input = $(item)", "in /far/a, /bin/sh, /far/deep/b")
    assert used(jobs) == ["/far", "", "/far/deep"]


def test_many_shared_files_cost_no_look_at_the_disk_and_no_field(submit, monkeypatch):
    def watched(function):
        def call(path, *args, **keywords):
            assert not str(path).startswith("/far")
            return function(path, *args, **keywords)

        return call

    for name in ("stat", "lstat", "access", "scandir", "listdir", "open"):
        monkeypatch.setattr(os, name, watched(getattr(os, name)))
    lines = "transfer_input_files = /far/in/$(Process)\noutput = /far/out/$(Process)/text"
    [spec] = submit(lines, "100000").clusters
    assert (spec["attributes"]["UsesSharedPaths"], spec["fields"]) == ('"/far"', [])


@pytest.mark.parametrize(
    ("lines", "shared", "complaint"),
    [
        ("shared_paths = /near", SHARED, "no site shares '/near'. .* /far, /far/deep, /other"),
        ("shared_paths = /near", (), "No site shares any"),
        ("shared_paths = data", SHARED, "not an absolute path"),
        ("input = /farther/x", SHARED, r"no site shares it \(they share /far, /far/deep, /other\)"),
        ("log = /far/log", SHARED, "'/far' for log does not exist"),
        ("initialdir = /far/run\nlog = log", SHARED, "for log does not exist.* on this host"),
        ("x509userproxy = /far/proxy", SHARED, "cannot read the credential"),
    ],
)
def test_what_must_be_here_or_shared_is_reported(submit, lines, shared, complaint):
    with pytest.raises(SubmitError, match=complaint):
        submit(lines, shared=shared)


PARTS = st.lists(st.sampled_from(["/", "far", "deep", "/far", "..", ".", "x", ","]), max_size=4)


@given(
    start=st.sampled_from(["", "/", "/far", "/far/", "/far/de", "far/", "/other/../"]),
    end=st.sampled_from(["", "/x", "ep/x"]),
    command=st.sampled_from(["input", "transfer_input_files", "initialdir"]),
    items=st.lists(PARTS.map("".join), min_size=2, max_size=4),
)
def test_jobs_read_together_use_what_each_would_alone(start, end, command, items):
    def jobs(items):
        commands = {"executable": "/bin/true", command: f"{start}$(Item){end}"}
        try:
            return used(describe_jobs(commands, items=items, **options("/", shared_paths=SHARED)))
        except SubmitError:
            return [None]

    alone = [jobs([item])[0] for item in items]
    assert jobs(items) == ([None] if None in alone else alone)
