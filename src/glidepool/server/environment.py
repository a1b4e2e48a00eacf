"""What a server started by cron needs from the login shell that last started it."""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from glidepool.model.home import Home
from glidepool.server.identity import write_private

# Where the sites' tools, their settings and their credentials are; never a credential itself.
_NAMES = (
    "PATH",
    "LD_LIBRARY_PATH",
    "MODULEPATH",
    "LANG",
    "TMPDIR",
    "XDG_RUNTIME_DIR",
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "CONDOR_CONFIG",
    "KUBECONFIG",
    "KRB5CCNAME",
    "SSH_AUTH_SOCK",
    "BEARER_TOKEN_FILE",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
)
_PREFIXES = ("SGE_", "X509_")


def remember(home: Home) -> None:
    kept = {k: v for k, v in os.environ.items() if k in _NAMES or k.startswith(_PREFIXES)}
    write_private(Path(home.environment), json.dumps(kept, indent=1).encode())


def restore(home: Home) -> None:
    with suppress(FileNotFoundError, ValueError):
        os.environ.update(json.loads(Path(home.environment).read_bytes()))
