"""Running HTCondor's own commands in the spool directory, with the site's credentials."""

from __future__ import annotations

import base64
import json
import math
import secrets
from shlex import join, quote

from glidepool.model.shim import MARKER
from glidepool.sites.credentials import Credentials
from glidepool.sites.htcondor.settings import HTCondorSettings
from glidepool.sites.process import Completed
from glidepool.sites.spool import Files, Spool

NOT_RUN = 127
"""The status when a command could not even be started."""

_FIND_COMMAND = f"""
condor() (
    name=condor_$1; shift
    set -f; IFS=:
    for directory in ${{bin_dir:-$PATH}}; do
        unset IFS; program=$directory/$name
        [ -f "$program" ] && [ -x "$program" ] || continue
        head -c 512 "$program" | grep -qaxF {quote(MARKER)} ||
            exec ${{limit:+timeout -s KILL "$limit"}} "$program" "$@"
        shim="; $program is Glidepool's own"
    done
    echo "HTCondor's $name is not in ${{bin_dir:-the PATH}}$shim." \\
        "Set bin_dir to the directory of HTCondor's commands" >&2
    exit {NOT_RUN}
)"""
# As root, the commands that copy files want an account to switch to.
_STAY_ROOT = '[ "$(id -u)" != 0 ] || export CONDOR_IDS="${CONDOR_IDS:-0.0}"'


class Tools:
    def __init__(self, settings: HTCondorSettings, spool: Spool) -> None:
        self._settings, self._spool = settings, spool
        self.credentials = Credentials(
            timeout=settings.command_timeout,
            proxy=settings.proxy,
            token_file=settings.token_file,
            token_command=settings.token_command,
        )

    def command(self, name: str, *arguments: str) -> str:
        """Shell code for `condor_NAME`, addressed to the site's schedd.

        It is killed after `$limit` seconds, if the script sets that.
        """
        words = ["condor", name]
        if schedd := self._settings.schedd:
            words += ["-remote" if name == "submit" else "-name", schedd]
        if collector := self._settings.collector:
            words += ["-pool", collector]
        return join([*words, *arguments])

    async def run(self, script: str, files: Files | None = None) -> Completed:
        """A script that fails is not an error here."""
        setup, keys = await self._authentication()
        variables = f"shim= limit= bin_dir={quote(self._settings.bin_dir or '')}"
        lines = [variables, _FIND_COMMAND, _STAY_ROOT, *setup, script]
        done = await self._spool.run("\n".join(lines), {**(files or {}), **keys}, check=False)
        if done.status and "AUTHENTICATE:" in done.stderr:
            self.credentials.token_rejected()
        return done

    async def _authentication(self) -> tuple[list[str], Files]:
        """Secrets go in a directory that lasts for one call. Only they may then identify us.

        Its path is relative, as HTCondor would expand a `$(NAME)` in `spool_dir`.
        """
        token, proxy = await self.credentials.token(), await self.credentials.valid_proxy()
        ca_dir, keys = self._settings.ca_dir, f"keys-{secrets.token_hex(8)}"
        if not (token or proxy or ca_dir):
            return [], {}
        abandoned = math.ceil(self._settings.command_timeout / 60) + 10
        lines = [
            f"trap 'rm -rf {keys}' EXIT",
            f"find . -maxdepth 1 -name 'keys-*' -mmin +{abandoned} -exec rm -rf {{}} +",
        ]
        files, methods = {}, []
        if token:
            files[f"{keys}/token/site"] = f"{token}\n".encode()
            if _is_idtoken(token):
                methods.append("IDTOKENS")
                lines.append(f"export _CONDOR_SEC_TOKEN_DIRECTORY={keys}/token")
            else:
                methods.append("SCITOKENS")
                lines.append(f"export _CONDOR_SCITOKENS_FILE={keys}/token/site")
        if proxy:
            files[f"{keys}/proxy"] = proxy
            methods.append("SSL")
            lines.append(f"export X509_USER_PROXY={keys}/proxy")
            lines.append("export _CONDOR_AUTH_SSL_USE_CLIENT_PROXY_ENV_VAR=true")
        if methods:
            lines.append(f"export _CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS={','.join(methods)}")
        if ca_dir:
            missing = quote(f"ca_dir {ca_dir} is not a directory where HTCondor's commands run")
            lines += [
                f"[ -d {quote(ca_dir)} ] || {{ printf '%s\\n' {missing} >&2; exit {NOT_RUN}; }}",
                f"mkdir -p {keys} && ln -s {quote(ca_dir)} {keys}/ca",
                f"export _CONDOR_AUTH_SSL_CLIENT_CADIR={keys}/ca",
            ]
        return lines, files


def _is_idtoken(token: str) -> bool:
    """HTCondor's own tokens are signed with a shared key, and SciTokens with a private one."""
    try:
        header = json.loads(base64.urlsafe_b64decode(token.partition(".")[0] + "=="))
        return str(header["alg"]).startswith("HS")
    except (ValueError, KeyError, TypeError):
        return False
