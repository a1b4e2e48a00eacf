"""What the tests of adapters that run shell commands have in common."""

import asyncio
import os
import shlex
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from sites.conformance import Site

from glidepool.sites.adapter import Context


class SpoolingSite(Site):
    """A real site, reached from this host or, given `login`, through that ssh site."""

    def __init__(self, kind, env, login, submit_setup):
        self.env, self.login = env, login
        self.work = Path(login["SSH_SITE_WORK"] if login else env["SITE_DIR"], "spools")
        self.directories = [env["SITE_DIR"], self.work]
        self.settings = {"kind": kind, "memory": 500, "walltime": 900, "spool_dir": str(self.work)}
        if login:
            self.settings |= {"ssh": "site", "ssh_options": ("-F", login["SSH_SITE_CONFIG"])}
        else:
            self.settings["submit_setup"] = submit_setup

    def command(self, line):
        return subprocess.check_output(shlex.split(line), env=os.environ | self.env, text=True)

    def leftovers(self, prefix):
        return list(self.work.glob(f"{prefix}/*"))


@contextmanager
def closed_port():
    """Ours, and refusing connections."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


class StandIns:
    """Shell scripts on PATH, in place of a site's commands."""

    def __init__(self, directory, monkeypatch):
        self.directory = directory / "bin"
        self.directory.mkdir()
        monkeypatch.setenv("PATH", f"{self.directory}:{os.environ['PATH']}")

    def add(self, name, script):
        record = f"""printf '%s\\n' "$@" >>'{self.directory}/{name}.arguments'"""
        (self.directory / name).write_text(f"#!/bin/sh\n{record}\n{script}\n")
        (self.directory / name).chmod(0o755)

    def prints(self, name, text):
        (self.directory / f"{name}.output").write_text(text)
        self.add(name, 'cat "$0.output"')

    def arguments(self, name):
        return (self.directory / f"{name}.arguments").read_text().splitlines()

    def call(self, adapter_type, method, argument, prefix="gp", site="campus", **settings):
        spool = str(self.directory.parent / "spool")
        settings = adapter_type.settings_type(kind="test", spool_dir=spool, **settings)
        adapter = adapter_type(settings, Context(site, prefix, spool))
        return asyncio.run(getattr(adapter, method)(argument))
