"""Runs the `condor_*` scripts as a user would."""

import shlex
import subprocess
import time

from glidepool.cli.condor.install import write_shims


class Commands:
    """`condor_*` commands, run from one directory. Takes `q -hold` for `condor_q -hold`."""

    def __init__(self, work, environment, directory, **options):
        self.work, self.environment, self.directory = work, environment, directory
        self._options = options

    def start(self, line):
        name, *arguments = shlex.split(line)
        argv = [self.directory / f"condor_{name}", *arguments]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        return subprocess.Popen(
            argv, cwd=self.work, env=self.environment, text=True, **pipes | self._options
        )

    def attempt(self, line, stdin=""):
        """The exit status, stdout and stderr."""
        with self.start(line) as process:
            try:
                out, err = process.communicate(stdin, timeout=90)
            finally:
                process.kill()
        assert "Traceback" not in err, err
        return process.returncode, out, err

    def __call__(self, line, stdin=""):
        status, out, err = self.attempt(line, stdin)
        assert status == 0, err or out
        return out

    def refusal(self, line, stdin=""):
        status, out, err = self.attempt(line, stdin)
        assert (status, out) == (1, "")
        return err

    def submit(self, *lines):
        """Returns the cluster."""
        (self.work / "job.sub").write_text("\n".join([*lines, ""]))
        return self("submit -terse job.sub").partition(".")[0]

    def until(self, line, wanted):
        deadline = time.monotonic() + 60
        while (out := self(line)) != wanted:
            assert time.monotonic() < deadline, f"condor_{line} still prints {out!r}"
            time.sleep(0.05)


def shims(directory, home):
    """Glidepool's commands for the pool in `home`, with an empty directory to work in."""
    write_shims(directory / "bin")
    (directory / "work").mkdir(exist_ok=True)
    environment = {"PATH": "/usr/bin:/bin", "GLIDEPOOL_HOME": str(home)}
    return Commands(directory / "work", environment, directory / "bin")
