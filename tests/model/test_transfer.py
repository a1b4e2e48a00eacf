"""Unless a case says otherwise, its answer is the one that an HTCondor 23.9 pool gave."""

import pytest

from glidepool.model import transfer


def arrivals(listing, **more):
    ad = {"iwd": "/w", "cmd": "bin/j.sh", "transferinput": listing, **more}
    return {source.path: source.name for source in transfer.sources(ad)}


def lands(name, outputs=None, remaps="", directory=False, **more):
    ad = {"iwd": "/w", "transferoutput": outputs, "transferoutputremaps": remaps, **more}
    return transfer.Destinations(ad).of(name, directory)


def test_inputs_arrive_under_their_last_name():
    assert arrivals("in/, p/q/f,dir, ../up, ., a b, http://host/d/x.tgz?v=1") == {
        "/w/bin/j.sh": "j.sh",
        "/w/in": "",
        "/w/p/q/f": "f",
        "/w/dir": "dir",
        "/up": "up",
        "/w": "",
        "/w/a b": "a b",
        "http://host/d/x.tgz?v=1": "x.tgz",
    }


def test_relative_inputs_can_keep_their_paths():
    assert arrivals("in/, ./p/g, /abs/data, ../up", preserverelativepaths=True) == {
        "/w/bin/j.sh": "j.sh",
        "/w/in": "in",
        "/w/p/g": "p/g",
        "/abs/data": "data",
        "/up": "up",  # HTCondor holds the job.
    }


@pytest.mark.parametrize(
    ("name", "outputs", "remaps", "path"),
    [
        (".hidden", None, "", "/w/.hidden"),
        ("x/y/z", "x/y/z", "", "/w/z"),
        ("x/y/z", "x/y", "", "/w/y/z"),
        ("x/y/z", "x/", "", "/w/y/z"),
        ("x/y/z", ".", "", "/w/x/y/z"),
        ("x/y/z", "x/y/z", "z = new/dir/t", "/w/new/dir/t"),
        ("x/y/z", "x/y", "y=Y", "/w/Y/z"),
        ("o/d/e/f", "o/", "d/e/f=F", "/w/F"),
        ("o/g", "o", "o=exist/", "/w/exist/g"),
        ("top", "top", "top=a; a=b", "/w/b"),
        ("a=b", None, r"a\=b = /x/c\;d", "/x/c;d"),
        # HTCondor holds the job for these, or ignores the remap.
        ("top", "top", "top=exist/", "/w/exist/top"),
        ("x/y/z", "x/y/z", "x/y/z=Z", "/w/Z"),
        ("a", None, "a=b; b=a", "/w/b"),
        ("out", None, "out=out/1", "/w/out/1"),
    ],
)
def test_where_an_output_lands(name, outputs, remaps, path):
    assert lands(name, outputs, remaps) == path


def test_a_directory_remapped_with_a_slash_becomes_that_directory():
    assert lands("o", "o", "o=exist/", directory=True) == "/w/exist"


def test_a_directory_whose_contents_were_asked_for_is_the_initial_directory():
    assert lands("o", "o/", directory=True) == "/w"


def test_a_url_is_not_taken_for_a_path():
    assert lands("a", None, "a=s3://bucket/a") == "s3://bucket/a"


def test_relative_outputs_can_keep_their_paths():
    assert lands("o/d/e/f", "o/d/", preserverelativepaths=True) == "/w/o/d/e/f"
    assert lands("o/d/e/f", "o/d/e/f", "o=O", preserverelativepaths=True) == "/w/O/d/e/f"


@pytest.mark.parametrize("outputs", [None, "", "o", "o/", "."])
@pytest.mark.parametrize("name", ["../x", "/etc/x", "o/../../x", "..", ".", "", "/", "o/a\0"])
def test_a_pilot_cannot_name_a_file_outside_what_was_asked_for(name, outputs):
    assert lands(name, outputs) is None


def test_an_undeclared_file_has_nowhere_to_land():
    assert lands("other", "top") is None
    assert lands("top", "") is None


@pytest.mark.parametrize("out", ["/dev/null", "/dev/stdout", None])
def test_a_stream_without_a_file_has_nowhere_to_land(out):
    assert lands(transfer.STDOUT, out=out) is None


@pytest.mark.parametrize(
    ("mode", "domain", "more", "in_place"),
    [
        ("NO", "there", {}, True),
        ("YES", "here", {}, False),
        ("IF_NEEDED", "here", {}, True),
        ("IF_NEEDED", "there", {}, False),
        ("IF_NEEDED", "here", {"transferinput": "a"}, False),  # HTCondor runs it in place.
    ],
)
def test_when_a_job_runs_in_its_own_directory(mode, domain, more, in_place):
    ad = {"shouldtransferfiles": mode, "filesystemdomain": "here", **more}
    assert transfer.runs_in_place(ad, domain) is in_place
