"""How long after `glidepool run` the first job starts on an idle Slurm, reached over ssh.

Each sample is a new pool that has never heard of the site. Needs root, on Debian 12.
"""

import os
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import report
from pools import PROJECT, Account, Glidepool, run, wait_until

sys.path.insert(0, str(PROJECT / "tests"))
from sites.real import running_site

_SAMPLES = 7
_TARGET_SECONDS = 5


def main() -> int:
    os.umask(0o022)
    with (
        tempfile.TemporaryDirectory(prefix="glidepool-benchmark-") as directory,
        running_site("slurm") as slurm,
        running_site("ssh", {"SLURM_CONF": slurm["SLURM_CONF"]}) as login,
    ):
        scratch = Path(directory)
        scratch.chmod(0o755)
        Glidepool(Account(), scratch, None)
        samples = [_sample(scratch, number, login) for number in range(_SAMPLES)]
        print(f"Median {median(samples):.2f} s, slowest {max(samples):.2f} s of {_SAMPLES}.")
        print(report.hardware(scratch))
    return int(max(samples) > _TARGET_SECONDS)


def _sample(scratch: Path, number: int, login: dict[str, str]) -> float:
    (home := scratch / f"pool{number}").mkdir()
    (home / "pool.toml").write_text(
        '[pool]\nadvertise = "127.0.0.1"\n[sites.campus]\nkind = "slurm"\nssh = "site"\n'
        f'ssh_options = ["-F", "{login["SSH_SITE_CONFIG"]}"]\nidle_exit = "1s"\n'
    )

    def glidepool(*arguments: str) -> str:
        environment = {"GLIDEPOOL_HOME": str(home), "PATH": "/usr/bin:/bin"}
        return run(scratch / "venv/bin/glidepool", *arguments, env=environment, cwd=home)

    glidepool("up")
    try:
        submitted = time.time()
        started = float(glidepool("run", "--wait", "--", "date", "+%s.%N"))
        wait_until(lambda: glidepool("site", "pilots", "--json").strip() == "[]", "the pilot left")
    finally:
        glidepool("down")
    return started - submitted


if __name__ == "__main__":
    sys.exit(main())
