"""Write the `condor_*` scripts."""

import os
import shlex
import sys
import tempfile

import glidepool
from glidepool.cli.condor.main import COMMANDS
from glidepool.client.errors import GlidepoolError
from glidepool.model.shim import MARKER

_LONGEST_SHEBANG = 127


def write_shims(directory: str | os.PathLike[str]) -> list[str]:
    """Write every command, or none if that would replace a file that is not ours. Returns paths."""
    paths = {name: os.path.join(directory, f"condor_{name}") for name in COMMANDS}
    for path in paths.values():
        if os.path.lexists(path) and not is_shim(path):
            raise GlidepoolError(
                f"Nothing was written: {path} exists and is not one of Glidepool's shims. "
                "Choose another directory."
            )
    os.makedirs(directory, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory) as drafts:
        for name, path in paths.items():
            draft = os.path.join(drafts, name)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o777), "wb") as file:
                file.write(os.fsencode(_script(name)))
            os.replace(draft, path)
    return list(paths.values())


def is_shim(path: str | os.PathLike[str]) -> bool:
    """Whether a command is one of ours, and not a real HTCondor's."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return file.read(512).split(b"\n")[1:2] == [MARKER.encode()]


def _script(name: str) -> str:
    # Without `site` (-S) Python starts in half the time; -I keeps the user's PYTHONPATH out.
    program = (
        f"import sys\nsys.path += {_import_path()!a}\n"
        f'from glidepool.cli.condor.main import main\nmain("{name}")\n'
    )
    python = sys.executable
    shebang = f"#!{python} -IS"
    if len(shebang) <= _LONGEST_SHEBANG and python.isascii() and len(python.split()) == 1:
        return f"{shebang}\n{MARKER}\n{program}"
    return f'#!/bin/sh\n{MARKER}\nexec {shlex.join([python, "-IS", "-c", program])} "$@"\n'


def _import_path() -> list[str]:
    """Where this package is, which may be a checkout, and where its dependencies are."""
    ours = os.path.dirname(glidepool.__path__[0])
    libraries = [path for path in sys.path if path.endswith(("site-packages", "dist-packages"))]
    return list(dict.fromkeys(map(os.path.abspath, [ours, *libraries])))
