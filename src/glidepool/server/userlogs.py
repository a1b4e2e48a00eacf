"""Feeds the courier the events for user logs. See `glidepool.model.courier`."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator
from itertools import chain, islice

from aiohttp import web

from glidepool.core.job import Job
from glidepool.model.courier import LogBatch, LogEntry, LogReport
from glidepool.model.events import Record
from glidepool.model.state import spans
from glidepool.model.transfer import user_path
from glidepool.server.couriers import POLL, gather
from glidepool.server.problems import body_of, reply
from glidepool.server.reactor import Reactor

_EVENTS_PER_BATCH = 2000
_RETRY_EVERY, _LOGS_PER_RETRY = 2.0, 256


class UserLogs:
    def __init__(self, reactor: Reactor, address: str) -> None:
        self._reactor, self._address = reactor, address
        self._backlog = reactor.store.journal.backlog
        self._retry_at, self._last_retried = 0.0, ""
        self._has_tried_first = False

    async def log(self, request: web.Request) -> web.Response:
        reactor = self._reactor
        report = await body_of(request, LogReport)
        if report.through or report.repaid:
            self._note(report)
            await gather(reactor)
        if batch := self._overdue(report.repaid, _EVENTS_PER_BATCH) or self._retry():
            return reply(batch)
        await reactor.until(
            lambda: reactor.unlogged, _RETRY_EVERY if any(self._backlog.logs()) else POLL
        )
        return reply(self._news())

    def _note(self, report: LogReport) -> None:
        reactor = self._reactor
        with reactor.changing() as now:
            self._backlog.remove(report.repaid)
            reactor.store.journal.mark_logged(report.through, report.offsets, report.unwritten, now)
            reactor.logged_through = max(reactor.logged_through, report.through)
            reactor.unlogged = {
                c: seq for c, seq in reactor.unlogged.items() if seq > report.through
            }
        if self._last_retried in report.repaid:  # The logs after it have probably recovered too.
            self._retry_at = 0.0

    def _news(self) -> LogBatch:
        records = self._reactor.store.journal.unlogged(_EVENTS_PER_BATCH)
        entries = [entry for _, record in records for entry in self._entries(record)]
        behind: set[str] = set()
        if any(self._backlog.logs()):
            behind.update(filter(self._backlog.has, {entry.path for entry in entries}))
        # A log that has recovered must be whole by the time that a submit or a wait returns.
        self._has_tried_first = bool(behind) and not self._has_tried_first
        if self._has_tried_first and (trial := self._overdue(behind)):
            return trial
        batch = self._batch(records[-1][0] if records else 0, entries)
        batch.behind = behind
        return batch

    def _retry(self) -> LogBatch | None:
        """Now and then, try the next few of the logs that are behind."""
        if time.monotonic() < self._retry_at:
            return None
        paths = list(islice(self._backlog.logs(self._last_retried), _LOGS_PER_RETRY))
        self._last_retried = paths[-1] if len(paths) == _LOGS_PER_RETRY else ""
        self._retry_at = time.monotonic() + _RETRY_EVERY
        return self._overdue(paths)

    def _overdue(self, paths: Collection[str], most: int = 0) -> LogBatch | None:
        """The oldest events that these logs are owed: one each, or `most` between them."""
        if paths:  # The log must not get ahead of what a crash would bring back.
            self._reactor.settle()
        entries, last = [], {}
        for path in paths:
            for number, record in self._backlog.oldest(path, most // len(paths) or 1):
                entries.append(LogEntry(path, record))
                last[path] = number
        if not entries:
            return None
        batch = self._batch(0, entries)
        batch.overdue = last
        return batch

    def _batch(self, through: int, entries: list[LogEntry]) -> LogBatch:
        journal = self._reactor.store.journal
        offsets = {path: journal.log_offset(path) for path in {entry.path for entry in entries}}
        known = {path: offset for path, offset in offsets.items() if offset is not None}
        return LogBatch(through, self._address, entries, known)

    def _entries(self, record: Record) -> Iterator[LogEntry]:
        cluster = self._reactor.catalog[record.cluster]
        if "userlog" not in cluster.template.patterns:
            yield LogEntry(str(cluster.template.constants["userlog"]), record)
            return
        procs = list(chain.from_iterable(range(*span) for span in record.procs))
        for group in cluster.template.group(["userlog"], procs):
            if path := user_path(Job(cluster, group[0], record.at), "userlog"):
                yield LogEntry(path, Record(record.at, record.cluster, spans(group), record.event))
