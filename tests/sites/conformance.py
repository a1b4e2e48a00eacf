"""What every adapter must do, against its real batch system. See docs/adapters.md.

Subclass `Conformance` as `TestSomething`, and give it a `site` fixture that returns a `Site`.
"""

import base64
import os
import secrets
import stat
import threading
import time
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import psutil
import pytest
import uvloop

from glidepool.model.batch import PilotJob
from glidepool.sites.adapter import LOG_BYTES, Context, Refused, SiteError

AWKWARD = """a b'c"d $HOME $(false) `false`;#*&|<>!é"""
WAITING = "trap 'echo got SIGTERM; exit 0' TERM; echo waiting; sleep 300 & wait"


class Site:
    """A running batch system, and what the suite must know of it.

    A hook that returns changes to `settings` may be a context manager instead, if it also acts on
    the site. One that returns None says that the batch system has no such thing.
    """

    adapter_type = None
    settings = None
    """Keyword arguments for the adapter's `settings_type`, for a small pilot that starts soon."""
    directories = ()
    """Everywhere on this host that the site or the adapter may write to."""
    patience = 60
    keeps_logs_of_cancelled = True

    def queued(self):
        """Changes under which a job waits, as it would on a busy day."""
        raise NotImplementedError

    def refused(self):
        """Changes under which a submission is refused, and words of the reason."""
        raise NotImplementedError

    def stuck(self):
        """Changes under which a job is accepted but never starts, and words of the reason."""
        raise NotImplementedError

    def unreachable(self):
        """Changes under which the batch system does not answer."""
        raise NotImplementedError

    def awkward(self, text):
        """Changes that put the text in every setting that can hold it, with jobs still running."""
        raise NotImplementedError

    def listing(self):
        """All that the batch system tells other people about jobs, as text."""
        raise NotImplementedError

    def leftovers(self, prefix):
        """What is still kept at the site for the pilots with this prefix."""
        raise NotImplementedError

    def tick(self):
        """Called before each look at the queue, to play any part of the site that is missing."""


class Driver:
    """Calls an adapter as the factory would. Its methods block."""

    def __init__(self, site, loop, context, changes):
        settings = site.adapter_type.settings_type(**site.settings | changes)
        self.adapter = site.adapter_type(settings, context)
        self.site, self.run = site, loop.run_until_complete
        self.known = {}

    def offer(self, *scripts):
        first = max(self.known, default=0) + 1
        jobs = [
            PilotJob(pilot, f"#!/bin/sh\n{script}\n".encode())
            for pilot, script in enumerate(scripts, first)
        ]
        self.known |= dict.fromkeys(job.id for job in jobs)
        results = self.run(self.adapter.submit(jobs))
        self.known |= {pilot: got for pilot, got in results.items() if isinstance(got, str)}
        return results

    def submit(self, *scripts):
        results = self.offer(*scripts)
        assert [type(result) for result in results.values()] == [str] * len(scripts), results
        return results

    def survey(self):
        self.site.tick()
        return self.run(self.adapter.survey(self.known))

    def until(self, look, satisfies):
        deadline = time.monotonic() + self.site.patience
        while not satisfies(seen := look()):
            assert time.monotonic() < deadline, f"still {seen}"
            time.sleep(0.2)
        return seen

    def wait(self, phase, pilots=None):
        """A pilot that is no longer listed has ended."""

        def reached(seen):
            phases = {seen[p].phase if p in seen else "ended" for p in pilots or self.known}
            return phases == {phase}

        return self.until(self.survey, reached)

    def cancel(self, pilots):
        self.run(self.adapter.cancel(pilots))

    def logs(self):
        return self.run(self.adapter.read_logs(self.known))

    def forget(self):
        self.run(self.adapter.forget(self.known))

    def clear_up(self):
        if live := {p: s.batch_id for p, s in self.survey().items() if s.phase != "ended"}:
            self.cancel(live)
            self.wait("ended", live)
        self.forget()


@contextmanager
def hook(result):
    with result if hasattr(result, "__enter__") else nullcontext(result) as value:
        yield value


@contextmanager
def watching_command_lines():
    seen, done = set(), threading.Event()

    def watch():
        while not done.wait(0.01):
            for pid in psutil.pids():
                with suppress(OSError):
                    seen.add(Path(f"/proc/{pid}/cmdline").read_bytes())

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield seen
    finally:
        done.set()
        thread.join()


def open_to_others(path):
    """The contents of the files at or below the path that any account could read."""
    with suppress(FileNotFoundError):
        mode = path.lstat().st_mode
        if stat.S_ISDIR(mode) and mode & stat.S_IXOTH:
            for child in path.iterdir():
                yield from open_to_others(child)
        elif stat.S_ISREG(mode) and mode & stat.S_IROTH:
            yield path, path.read_bytes()


class Driving:
    """Only the `drive` fixture, for an adapter's own tests."""

    @pytest.fixture
    def drive(self, site, tmp_path):
        """Makes drivers of new adapter instances, by default all for the same pilots."""
        loop, drivers = uvloop.new_event_loop(), []
        unique = f"gp{secrets.token_hex(4)}"

        def drive(changes=None, suffix="", clear_up=True):
            directory = tmp_path / f"adapter{suffix}"
            directory.mkdir(mode=0o700, exist_ok=True)
            context = Context("test", f"{unique}-test{suffix}", os.fspath(directory))
            drivers.append((Driver(site, loop, context, changes or {}), clear_up))
            return drivers[-1][0]

        yield drive
        try:
            for driver, clear_up in drivers:
                if clear_up:
                    driver.clear_up()
        finally:
            for driver, _ in drivers:
                driver.run(driver.adapter.close())
            loop.close()


class Conformance(Driving):
    def test_pilots_run_are_found_again_and_can_be_cancelled(self, site, drive):
        first = drive()
        assert first.survey() == {}
        ids = first.submit(WAITING, WAITING, WAITING)
        assert len(set(ids.values())) == 3

        restarted = drive()
        seen = restarted.wait("running", ids)
        assert {pilot: status.batch_id for pilot, status in seen.items()} == ids
        # These names begin with ours, and ours with theirs.
        for suffix in ("-1", "x"):
            assert drive(suffix=suffix).survey() == {}

        if site.keeps_logs_of_cancelled:
            first.until(first.logs, lambda logs: "waiting" in logs.get(1, ""))
        restarted.cancel({1: ids[1], 2: ids[2]})
        assert restarted.wait("ended", [1, 2])[3].phase == "running"
        if site.keeps_logs_of_cancelled:
            first.until(first.logs, lambda logs: "got SIGTERM" in logs.get(1, ""))
        restarted.cancel(ids)
        restarted.wait("ended", ids)

    def test_pilots_of_another_prefix_are_left_alone(self, drive):
        ours, theirs = drive(), drive(suffix="-1")
        theirs.submit(WAITING)
        ids = ours.submit(WAITING)
        theirs.wait("running")
        assert {pilot: status.batch_id for pilot, status in ours.wait("running").items()} == ids
        ours.clear_up()
        assert theirs.survey()[1].phase == "running"

    def test_a_queued_pilot_is_found_by_name_and_cancelled(self, site, drive):
        with hook(site.queued()) as changes:
            if changes is None:
                assert site.adapter_type.settings_type.on_this_host, "a batch system has a queue"
                return
            driver = drive(changes)
            ids = driver.submit("echo it ran")
            assert drive(changes).wait("queued", ids)[1].batch_id == ids[1]
            driver.cancel(ids)
            driver.wait("ended")
            assert "it ran" not in driver.logs().get(1, "")

    def test_failed_pilots_leave_logs_until_they_are_forgotten(self, site, drive):
        driver = drive()
        ids = driver.submit(
            r"echo to stdout; printf 'to stderr \377\n' >&2; exit 3",
            f"yes filler | head -c {4 * LOG_BYTES}; echo last words; exit 1",
        )
        driver.wait("ended")
        driver.known[3] = None  # It never arrived.
        logs = driver.logs()
        assert "to stdout" in logs[1] and "to stderr" in logs[1]
        assert "last words" in logs[2] and len(logs[2]) <= 2 * LOG_BYTES
        assert not logs.get(3)

        prefix = driver.adapter.context.prefix
        assert site.leftovers(prefix)
        driver.cancel(ids)
        driver.forget()
        driver.until(lambda: site.leftovers(prefix), lambda left: not left)
        driver.cancel(ids)
        driver.forget()

    def test_a_pilot_that_cannot_start_says_why(self, site, drive):
        with hook(site.refused()) as refused:
            if refused:
                changes, words = refused
                driver = drive(changes, clear_up=False)
                results = driver.offer("true", "true")
                assert results.keys() == {1, 2}
                for result in results.values():
                    assert isinstance(result, Refused) and words in result.reason
        if refused:
            driver = drive()
            driver.known = dict.fromkeys(results)
            assert all(status.phase == "ended" for status in driver.survey().values())
        with hook(site.stuck()) as stuck:
            if stuck:
                changes, words = stuck
                driver = drive(changes, suffix="stuck")
                ids = driver.submit("true")
                assert words in driver.wait("stuck")[1].reason
                driver.cancel(ids)
                driver.wait("ended")
        assert refused or stuck

    def test_an_unreachable_site_does_not_look_empty(self, site, drive):
        ids = drive().submit(WAITING)
        with hook(site.unreachable()) as changes:
            driver = drive(changes, clear_up=False)
            with pytest.raises(SiteError, match=r"\w"):
                driver.survey()
            with pytest.raises(SiteError, match=r"\w"):
                driver.cancel(ids)
            driver.known = dict(ids)
            with suppress(SiteError):
                assert not any(isinstance(result, str) for result in driver.offer("true").values())

    def test_the_script_is_kept_from_other_accounts(self, site, drive):
        secret = secrets.token_hex(12)
        # One of three in a row starts where a group of base64 does.
        script = f": {secret} {secret} {secret}\n" + f"# {'x' * 97}\n" * 1000 + WAITING
        forms = (secret.encode(), base64.b64encode(secret.encode()))
        driver = drive()
        with watching_command_lines() as command_lines:
            driver.submit(script)
            status = driver.wait("running")[1]
        listing = site.listing()
        assert driver.adapter.name_of(1) in listing
        places = [
            ("the listing", listing.encode()),
            ("the status and log", repr((status, driver.logs())).encode()),
            *(("a command line", line) for line in command_lines),
            *(file for top in site.directories for file in open_to_others(Path(top))),
        ]
        assert [place for place, data in places if any(form in data for form in forms)] == []

    def test_settings_stay_text(self, site, drive):
        with hook(site.awkward(AWKWARD)) as changes:
            driver = drive(changes)
            driver.submit("echo it ran")
            driver.wait("ended")
            assert "it ran" in driver.logs()[1]
