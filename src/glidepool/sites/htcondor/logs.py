"""Bringing pilots' output to the spool directory, from the node or from a remote schedd."""

from __future__ import annotations

import math
from collections.abc import Collection

from glidepool.sites.adapter import LOG_BYTES, SiteError
from glidepool.sites.htcondor.description import constraint
from glidepool.sites.htcondor.settings import HTCondorSettings
from glidepool.sites.htcondor.tools import Tools
from glidepool.sites.spool import Spool

_PEEKS_AT_ONCE = 16
_PEEK_SECONDS = 10


class Logs:
    def __init__(self, settings: HTCondorSettings, prefix: str, tools: Tools, spool: Spool) -> None:
        self._settings, self._prefix, self._tools, self._spool = settings, prefix, tools, spool

    async def read(self, pilots: Collection[int]) -> dict[int, str]:
        """A completed pilot's own files, or else the last that was seen of it while it ran."""
        if pilots and self._settings.schedd:
            await self._fetch(pilots)
        logs = await self._spool.read_logs(pilots)
        if others := [pilot for pilot in pilots if pilot not in logs]:
            await self._tools.run(self.peeking(others))
            peeked = await self._spool.run_each({pilot: f"cat {pilot}.peek" for pilot in others})
            logs |= {pilot: done.stdout for pilot, done in peeked.items() if done.stdout}
        return logs

    def peeking(self, pilots: Collection[int]) -> str:
        """Shell code that copies running pilots' output so far to `ID.peek`, as time allows.

        That takes a connection to each one's node, which an HTCondor-CE does not offer.
        """
        seconds = math.ceil(min(_PEEK_SECONDS, self._settings.command_timeout / 5))
        on_nodes = f"{constraint(self._prefix, pilots)} && RemoteHost =!= undefined"
        running = self._tools.command(
            "q", "-allusers", "-constraint", on_nodes, "-af:j", "GlidepoolPilot"
        )
        tail = self._tools.command("tail", "-maxbytes", str(LOG_BYTES))
        return f"""(
            limit={seconds} count=0 deadline=$(($(date +%s) + {seconds}))
            {running} | {{
                while read -r job pilot && [ "$(date +%s)" -le $deadline ]; do
                    case $pilot in "" | *[!0-9]*) continue ;; esac
                    {{ {tail} "$job" && {tail} -stderr "$job"; }} >"$pilot.$$" &&
                        mv "$pilot.$$" "$pilot.peek" &
                    [ $(((count += 1) % {_PEEKS_AT_ONCE})) != 0 ] || wait
                done
                wait
            }}
        ) >/dev/null 2>&1"""

    async def _fetch(self, pilots: Collection[int]) -> None:
        done = await self._tools.run(self._transfer(pilots))
        if "File transfer failed for target job" in done.stderr:
            # One job that left no log ends the transfer for all those after it.
            await self._tools.run("\n".join(self._transfer([pilot]) for pilot in pilots))
        elif done.status:
            raise SiteError(f"condor_transfer_data failed: {done.complaint}")

    def _transfer(self, pilots: Collection[int]) -> str:
        completed = f"{constraint(self._prefix, pilots)} && JobStatus == 4"
        return self._tools.command("transfer_data", "-constraint", completed)
