"""Two login nodes with their own names, networks, processes and locks, and one home. Needs root."""

import json
import os
import shlex
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from processes import eventually

pytestmark = pytest.mark.sites


class Node:
    def __init__(self, pid, work):
        self.pid, self._work = pid, work

    def sh(self, script, status=0):
        enter = ["nsenter", f"--target={self.pid}", "--uts", "--net", "--pid", "--mount"]
        python = shlex.quote(sys.executable)
        prelude = f'cd {self._work}; glidepool() {{ {python} -m glidepool "$@"; }}'
        command = [*enter, "sh", "-ec", f"{prelude}; {script}"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=90, check=False)
        said = done.stdout + done.stderr
        assert done.returncode == status and "Traceback" not in said, said
        return said

    def signal_server(self, name):
        self.sh(f'kill -{name} "$(cat $GLIDEPOOL_HOME/server.pid)"')


@contextmanager
def node(name, home, work):
    """Everything on it dies with its first process."""
    (lock := work / f"{name}.lock").touch()
    setup = (
        f"hostname {name}; ip link set lo up; mount --bind {lock} {home}/server.lock; "
        f"mount --bind {work}/hosts /etc/hosts; echo ready; read _"
    )
    own = ["--uts", "--net", "--pid", "--mount-proc", "--fork", "--kill-child"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", *own, "sh", "-ec", setup], **pipes) as first:
        assert first.stdout.readline() == b"ready\n"
        with open(f"/proc/{first.pid}/task/{first.pid}/children") as children:
            pid = int(children.read())
        yield Node(pid, work)


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    home, work = tmp_path / "home", tmp_path / "work"
    home.mkdir(0o700)
    work.mkdir()
    monkeypatch.setenv("GLIDEPOOL_HOME", str(home))
    (home / "server.lock").touch()
    (home / "pool.toml").write_text(f'[pool]\nlisten = "0.0.0.0:9618"\nwork_dir = "{tmp_path}"\n')
    (work / "hosts").write_text("127.0.0.1 localhost\n10.9.0.1 login1\n10.9.0.2 login2\n")
    with ExitStack() as stack:
        pair = [stack.enter_context(node(name, home, work)) for name in ("login1", "login2")]
        one, two = (each.pid for each in pair)
        link = f"ip link add eth0 netns {one} type veth peer name eth0 netns {two}"
        subprocess.run(["nsenter", f"--target={one}", "--net", *link.split()], check=True)
        for number, each in enumerate(pair, 1):
            each.sh(f"ip address add 10.9.0.{number}/24 dev eth0; ip link set eth0 up")
        yield pair


def test_every_kind_of_command_works_from_the_other_node(nodes, tmp_path):
    one, two = nodes
    work = tmp_path / "work"
    (work / "in").write_bytes(data := os.urandom(3 << 20))
    (work / "here.sub").write_text(
        "executable = /bin/sh\narguments = \"-c 'hostname; pwd'\"\noutput = here.out\nqueue\n"
    )
    (work / "copy.sub").write_text(
        "executable = /bin/cp\narguments = in out\nshould_transfer_files = YES\n"
        "transfer_input_files = in\nlog = copy.log\nqueue\n"
    )
    one.sh("glidepool up --slots 1")
    assert "already running on login1" in two.sh("glidepool up")
    assert "already running on login1" in two.sh("glidepool up --foreground", status=3)
    two.sh("glidepool submit here.sub --wait")
    assert two.sh("glidepool logs 1.0") == f"login1\n{work}\n"
    two.sh("glidepool shims bin; bin/condor_submit copy.sub; bin/condor_wait copy.log")
    assert (work / "out").read_bytes() == data
    assert "login1" in two.sh("bin/condor_q; bin/condor_history; bin/condor_status")
    assert two.sh("glidepool down") == "Stopped the pool.\n"
    assert one.sh("glidepool up --quiet --unless-down") == ""
    assert "No pool is running" in one.sh("glidepool q", status=1)


def test_the_pool_moves_only_once_its_server_is_dead(nodes, tmp_path):
    one, two = nodes
    work = tmp_path / "work"
    (work / "long.sub").write_text("executable = /bin/sleep\narguments = 300\nqueue\n")
    (work / "next.sub").write_text("executable = /bin/hostname\noutput = next.out\nqueue\n")
    one.sh("glidepool up --slots 1; glidepool submit long.sub; glidepool submit next.sub")
    eventually(lambda: "running" in one.sh("glidepool q 1.0 --json"))

    two.sh("ip link set eth0 down")
    assert "already running" in two.sh("glidepool up --take-over", status=1)
    two.sh("ip link set eth0 up")

    one.signal_server("KILL")
    assert "`ssh login1 glidepool up`" in two.sh("glidepool submit next.sub", status=1)
    assert "dial login1 are lost to it" in two.sh("glidepool up")
    two.sh("glidepool wait 2")
    assert (work / "next.out").read_text() == "login2\n"
    # The first job is still running on login1, so it must not start again yet.
    story = json.dumps(json.loads(two.sh("glidepool events 1.0 --json")))
    assert "login1" in story and "login2" not in story
    assert "already running on login2" in one.sh("glidepool up")


def test_a_host_that_cannot_be_asked_is_replaced_only_on_the_users_word(nodes):
    one, two = nodes
    one.sh("glidepool up")
    one.signal_server("KILL")
    two.sh("ip link set eth0 down")
    assert "glidepool up --take-over" in two.sh("glidepool up --quiet --unless-down", status=1)
    assert "Started the pool" in two.sh("glidepool up --take-over")
