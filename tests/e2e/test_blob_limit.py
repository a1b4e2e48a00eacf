"""A pool whose store is small, through a real server, pilot and courier."""

import os
import shutil
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import tomli_w
from processes import eventually, kill_server

from glidepool import GlidepoolError, Pool

KB, MB = 1024, 1024 * 1024


def configure(home, **settings):
    home.mkdir(mode=0o700, exist_ok=True)
    (home / "pool.toml").write_text(tomli_w.dumps({"pool": {"blob_limit": "1MB"} | settings}))


@pytest.fixture
def pool(home):
    configure(home)
    with Pool(home) as pool:
        pool.up(slots=4)
        yield pool


def write(name, size):
    Path(name).write_bytes(os.urandom(size))


def submit(pool, script, count=1, **commands):
    Path("job.sh").write_text(f"#!/bin/sh\nset -e\n{script}\n")
    defaults = {"executable": "job.sh", "should_transfer_files": "YES", "arguments": "$(Process)"}
    return pool.submit(defaults | commands, count=count)


def finish(pool, jobs):
    assert pool.wait(jobs, timeout=60).ok, pool.why(jobs)


def stored(directory):
    return [path for path in directory.rglob("*") if len(path.name) == 64]


@contextmanager
def never_over(directory, limit):
    """Files are listed before any is measured, so those that count were all there together."""
    peak, done = 0, threading.Event()

    def watch():
        nonlocal peak
        while not done.wait(0.002):
            with suppress(FileNotFoundError):
                paths = list(directory.glob("*/*"))
                peak = max(peak, sum(path.stat().st_size for path in paths))

    (watcher := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    assert 0 < peak <= limit


def wait_for_room(pool, jobs):
    def waits():
        return [r for it in pool.why(jobs) for r in it["reasons"] if r["kind"] == "StoreFull"]

    return eventually(waits)[0]


def hold_of(pool, jobs):
    pool.wait(jobs, timeout=60)
    found = pool.job(jobs, attributes=["HoldReasonCode", "HoldReason"])
    assert found.phase == "held"
    return tuple(found.attributes.values())


def fill_with_a_held_jobs_output(pool, size=800 * KB):
    Path("blocked").mkdir()
    jobs = submit(pool, f"head -c {size} /dev/urandom > blocked")
    assert hold_of(pool, jobs)[0] == 12
    Path("blocked").rmdir()
    return jobs


def test_inputs_of_ten_times_the_limit_and_large_outputs_all_get_through(pool, home):
    for n in range(13):
        write(f"a{n}", 400 * KB)
        write(f"b{n}", 400 * KB)
    inputs = "a$(Process), b$(Process)"
    with never_over(home / "blobs", MB):
        script = "for f in a b; do echo out | cat $f$1 - > out-$f$1; done"
        finish(pool, submit(pool, script, 13, transfer_input_files=inputs))
    for path in Path().glob("[ab]*"):
        assert Path(f"out-{path}").read_bytes() == path.read_bytes() + b"out\n"


def test_a_snapshot_gives_way_to_an_output_that_needs_the_whole_store(pool, home):
    write("small", 200 * KB)
    waiting = submit(pool, "cp small copy", transfer_input_files="small", hold="true")
    assert len(stored(home / "blobs")) == 1
    finish(pool, submit(pool, f"head -c {MB} /dev/urandom > big"))
    pool.release(waiting)
    finish(pool, waiting)
    assert Path("copy").read_bytes() == Path("small").read_bytes()


def test_a_snapshot_stays_while_other_inputs_can_make_room(pool):
    write("small", 200 * KB)
    original = Path("small").read_bytes()
    waiting = submit(pool, "cp small copy", transfer_input_files="small", hold="true")
    write("small", 10)
    for n in range(4):
        write(f"in{n}", 700 * KB)
    finish(pool, submit(pool, "true", 4, transfer_input_files="in$(Process)"))
    pool.release(waiting)
    finish(pool, waiting)
    assert Path("copy").read_bytes() == original


def test_transfers_wait_and_say_so_until_the_limit_is_raised(pool, home):
    fill_with_a_held_jobs_output(pool)
    write("large", 500 * KB)
    write("little", 100 * KB)
    reader = submit(pool, "true", transfer_input_files="large")
    writer = submit(pool, f"head -c {600 * KB} /dev/urandom > out")

    wait = wait_for_room(pool, reader)
    assert (wait["path"], wait["wanted"]) == (os.path.abspath("large"), 500 * KB)
    assert (wait["used"], wait["kept"], wait["limit"]) == (800 * KB, 800 * KB, MB)
    assert "wait for 600KB of room" in wait_for_room(pool, writer)["message"]
    finish(pool, submit(pool, "cat little > copy; echo >> copy", transfer_input_files="little"))

    configure(home, blob_limit="4MB")
    pool.reconfig()
    finish(pool, reader)
    finish(pool, writer)


def test_an_output_that_waits_outlives_the_server_and_can_be_removed(pool, home):
    blocker = fill_with_a_held_jobs_output(pool)
    kept, removed = (submit(pool, f"head -c {600 * KB} /dev/urandom > {name}") for name in "ab")
    wait_for_room(pool, kept)
    wait_for_room(pool, removed)
    kill_server(home)
    pool.up()
    pool.remove(removed)
    pool.release(blocker)
    finish(pool, kept)
    assert pool.job(kept).attempts == 1
    eventually(lambda: not pool.info()["busy_cpus"] and not stored(home / "blobs"))


@pytest.mark.parametrize("sizes", [[1200], [600, 600]])
def test_inputs_over_the_limit_are_reported_at_submit_and_hold_the_job(pool, sizes):
    for n, size in enumerate(sizes):
        write(f"in{n}", size * KB)
    jobs = submit(pool, "true", transfer_input_files=",".join(map(str, Path().glob("in*"))))
    assert "job 1.0 would take 1.2MB" in jobs.warnings[0]
    code, cause = hold_of(pool, jobs)
    assert code == 13
    assert all(text in cause for text in ("1.2MB", "blob_limit of 1MB", "shared_paths", "URL"))


def test_outputs_over_the_limit_hold_the_job_and_its_streams_still_come_back(pool, home):
    script = f"echo hello; for f in a b; do head -c {600 * KB} /dev/urandom > $f; done"
    code, cause = hold_of(pool, submit(pool, script, output="out"))
    assert code == 12
    assert "1.2MB in the pool's store, more than its blob_limit of 1MB" in cause
    assert Path("out").read_text() == "hello\n"
    assert not stored(home / "blobs")


def test_a_lowered_limit_is_met_by_dropping_what_no_job_needs(pool, home):
    configure(home, blob_limit="4MB")
    pool.reconfig()
    write("in", 2 * MB)
    finish(pool, submit(pool, "true", transfer_input_files="in"))
    assert stored(home / "blobs")
    configure(home)
    pool.reconfig()
    eventually(lambda: not stored(home / "blobs"))


def test_checkpoints_replace_each_other_within_the_limit(pool, home):
    script = f"head -c {400 * KB} /dev/urandom > state; echo >> n; [ $(wc -l < n) = 4 ] || exit 85"
    with never_over(home / "blobs", MB):
        finish(pool, submit(pool, script, checkpoint_exit_code=85))


def test_files_follow_blob_dir_and_what_a_crash_left_is_removed(pool, home, tmp_path):
    jobs = fill_with_a_held_jobs_output(pool)
    [blob] = stored(home / "blobs")
    contents = blob.read_bytes()
    (blob.parent / ("0" * 64)).write_text("no row names this")
    (scratch := tmp_path / "scratch").mkdir()
    (scratch / "thesis").write_text("not the pool's")
    configure(home, blob_dir=str(scratch))
    assert "`blob_dir` takes effect after" in pool.reconfig()["warnings"][0]
    pool.down()
    pool.up()
    assert [path.name for path in stored(scratch)] == [blob.name]
    assert not stored(home / "blobs")

    configure(other := tmp_path / "other", blob_dir=str(scratch))
    with Pool(other) as neighbour:
        neighbour.up(slots=0)
        neighbour.down()

    pool.down()
    shutil.copytree(home, copy := tmp_path / "copy", ignore=shutil.ignore_patterns("*.sock"))
    with Pool(copy) as twin, pytest.raises(GlidepoolError, match="this one is a copy"):
        twin.up(slots=0)
    configure(home, blob_dir=str(scratch / "thesis" / "blobs"))
    with pytest.raises(GlidepoolError, match=r"Not a directory\. They are still in"):
        pool.up()
    configure(home)
    scratch.rename(tmp_path / "unmounted")
    with pytest.raises(GlidepoolError, match="which is not there"):
        pool.up()
    (tmp_path / "unmounted").rename(scratch)
    pool.up()
    pool.release(jobs)
    finish(pool, jobs)
    assert Path("blocked").read_bytes() == contents
    assert (scratch / "thesis").exists()
