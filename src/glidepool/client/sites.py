"""`Pool.sites`. See docs/python.md."""

from __future__ import annotations

import builtins
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from glidepool.client.connection import new_key
from glidepool.client.errors import GlidepoolError
from glidepool.client.server import Server
from glidepool.model.siteapi import PilotLog, SiteInfo, SitePilot

When = datetime | float
"""Seconds since the epoch, or a `datetime`, which is local time unless it has a zone."""

_FIRST_POLL, _LONGEST_POLL = 0.05, 1.0


class Check(NamedTuple):
    """How a trial pilot fared."""

    ok: bool
    """It joined the pool."""
    timed_out: bool
    error: str
    """Why it did not: its own error, or the site's."""
    pilot: SitePilot
    log: str
    """The end of what it wrote, if it did not join."""


class Sites:
    def __init__(self, server: Server) -> None:
        self._server = server

    def list(self) -> builtins.list[SiteInfo]:
        return [*self._server.call("GET", "sites")]

    def pilots(
        self, *sites: str, ids: Iterable[int] | None = None, ended: bool = False
    ) -> builtins.list[SitePilot]:
        """Those of these sites, or of all. Pilots that have `ended` are always found by `ids`."""
        query = _given(sites=sites or None, ids=None if ids is None else [*ids], ended=ended)
        return [] if query.get("ids") == [] else [*self._post("pilots", query)]

    def remove(self, site: str, *ids: int, all: bool = False) -> builtins.list[int]:
        """Cancel these pilots, or `all` of the site's. Their jobs go back to the queue."""
        return [*self._post("remove", _given(site=site, ids=_chosen("pilots", ids, all)))]

    def logs(self, site: str, *ids: int, last: int | None = None) -> builtins.list[PilotLog]:
        """What these pilots wrote or, without ids, the `last` few to have started."""
        return [*self._post("logs", _given(site=site, ids=ids or None, last=last))]

    def down(
        self,
        *sites: str,
        all: bool = False,
        at: When | None = None,
        until: When | None = None,
        comment: str | None = None,
    ) -> builtins.list[SiteInfo]:
        """Send no pilots, and cancel the queued ones. Those that run go on."""
        details = _given(at=_epoch(at), until=_epoch(until), comment=comment)
        return self._downtime("down", sites, all, details)

    def up(self, *sites: str, all: bool = False, at: When | None = None) -> builtins.list[SiteInfo]:
        """End the downtimes in force then. If now, also lift pauses, lost logins and quarantine."""
        return self._downtime("up", sites, all, _given(at=_epoch(at)))

    def unschedule(self, *sites: str, all: bool = False) -> builtins.list[SiteInfo]:
        """Drop the downtimes that have not begun."""
        return self._downtime("unschedule", sites, all, {})

    def check(
        self,
        site: str,
        *,
        timeout: float | None = None,
        on_change: Callable[[SitePilot], None] = lambda _: None,
    ) -> Check:
        """Send a trial pilot, and return when it has joined or failed.

        If the time runs out, or the wait is interrupted, the pilot is removed.
        """
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        pilot: SitePilot = self._post("check", {"key": new_key(), "site": site})
        pause, outage = _FIRST_POLL, ""
        try:
            on_change(pilot)
            while not (outage or _has_verdict(pilot)) and (left := deadline - time.monotonic()) > 0:
                time.sleep(min(pause, left))
                pause = min(pause * 1.2, _LONGEST_POLL)
                if (latest := self.pilots(ids=[pilot["id"]])[0]) != pilot:
                    on_change(pilot := latest)
                outage = self._outage(site) if pilot["phase"] == "submitting" else ""
        finally:
            if undecided := pilot["registered"] is None and pilot["phase"] != "ended":
                self.remove(site, pilot["id"])
        if pilot["registered"] is not None:
            return Check(ok=True, timed_out=False, error="", pilot=pilot, log="")
        log = ""
        if pilot["batch_id"]:
            with suppress(GlidepoolError):  # The verdict stands even if the site keeps its log.
                log = "".join(each["text"] for each in self.logs(site, pilot["id"]))
        error = outage or pilot["error"]
        return Check(False, undecided and not error, error, pilot, log)

    def _outage(self, name: str) -> str:
        """The pool keeps a pilot whose submission failed until the site can be asked about it."""
        cut_off = (each for each in self.list() if each["state"] in ("unreachable", "blocked"))
        return next((each["message"] for each in cut_off if each["name"] == name), "")

    def _downtime(
        self, action: str, sites: Sequence[str], all: bool, details: dict[str, object]
    ) -> builtins.list[SiteInfo]:
        request = {"key": new_key(), "action": action, "sites": _chosen("sites", sites, all)}
        return [*self._post("downtime", request | details)]

    def _post(self, path: str, body: object) -> Any:
        return self._server.call("POST", f"sites/{path}", body)


def _has_verdict(pilot: SitePilot) -> bool:
    return pilot["registered"] is not None or (pilot["phase"] == "ended" and pilot["log_fetched"])


def _chosen(noun: str, named: Sequence[object], all: bool) -> Sequence[object] | None:
    """An empty list of names never means every one."""
    if bool(named) == all:
        raise GlidepoolError(f"Either name the {noun} or give all=True.")
    return None if all else named


def _given(**fields: object) -> dict[str, object]:
    return {name: value for name, value in fields.items() if value is not None}


def _epoch(when: When | None) -> float | None:
    return when.timestamp() if isinstance(when, datetime) else when
