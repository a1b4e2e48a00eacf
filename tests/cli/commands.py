"""Runs the `glidepool` command as a user would."""

import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress


class Glidepool:
    """Takes `q --json` for `glidepool q --json`, and runs it in the directory `work`."""

    def __init__(self, work, home):
        self.work = work
        self.environment = {**os.environ, "GLIDEPOOL_HOME": str(home), "TERM": "xterm"}
        work.mkdir(exist_ok=True)

    @contextmanager
    def started(self, line, **streams):
        argv = [sys.executable, "-m", "glidepool", *shlex.split(line)]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | streams
        options = {"cwd": self.work, "env": self.environment, "text": True}
        with subprocess.Popen(argv, **options, **pipes) as process:
            try:
                yield process
            finally:
                process.kill()

    def __call__(self, line, stdin="", status=0):
        with self.started(line) as process:
            out, err = process.communicate(stdin, timeout=90)
        assert "Traceback" not in err, err
        assert process.returncode == status, out + err
        return subprocess.CompletedProcess(line, status, out, err)

    def json(self, line):
        return json.loads(self(f"{line} --json").stdout)

    def rows(self, line):
        """The rows of a table, as words."""
        return [row.split() for row in self(line).stdout.split("\n\n")[0].splitlines()[1:]]

    def on_terminal(self, line):
        """All that the command writes to a terminal."""
        ours, theirs = pty.openpty()
        shown = b""
        with self.started(line, stdout=theirs, stderr=theirs), open(ours, "rb", 0) as screen:
            os.close(theirs)
            with suppress(OSError):  # how Linux says that the other end has closed
                while block := screen.read(4096):
                    shown += block
        return shown.decode()
