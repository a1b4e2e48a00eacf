"""Hands the courier outputs to deliver and inputs to store. See `glidepool.model.courier`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterator
from itertools import islice

from aiohttp import web

from glidepool.core.attempts import Failure
from glidepool.core.slots import JobId
from glidepool.model.courier import Delivered, Fetch, Fetched
from glidepool.server.dispatch import Dispatcher
from glidepool.server.problems import body_of, reply
from glidepool.server.reactor import Reactor
from glidepool.server.room import Room

POLL = 30.0
_DELIVERIES_PER_BATCH, _DELIVERY_BYTES = 256, 8 << 20
_LARGE_BYTES = 32 << 20
_FETCHES_PER_BATCH = 16
_LOOK_FOR_ROOM, _WAITING_PER_LOOK = 0.05, 10
_GATHER, _BUSY = 0.02, 16


async def gather(reactor: Reactor) -> None:
    """While many jobs are going, a short wait lets one round of syncs serve many more of them."""
    engine = reactor.engine
    running = any(pilot.tenants for pilot in engine.pilots.values())
    queued = (cluster.tally.phases["idle"] for cluster in islice(engine.clusters.values(), _BUSY))
    if running and sum(queued) >= _BUSY:
        await asyncio.sleep(_GATHER)


class Couriers:
    def __init__(self, reactor: Reactor, dispatcher: Dispatcher, room: Room) -> None:
        self._reactor, self._dispatcher, self._room = reactor, dispatcher, room

    async def outputs(self, request: web.Request) -> web.Response:
        reactor, large = self._reactor, request.match_info["lane"] == "large-outputs"
        if reports := await body_of(request, list[Delivered]):
            with reactor.changing() as now:
                for done in reports:
                    attempt = done.cluster, done.proc, done.attempt
                    reactor.engine.delivered(*attempt, done.error, done.errno, now)
            await gather(reactor)
        await reactor.until(lambda: any(self._due(large)), POLL)
        batch, size = [], 0
        for job in islice(self._due(large), 1 if large else _DELIVERIES_PER_BATCH):
            batch.append(reactor.store.files.delivery(*job))
            if (size := size + len(batch[-1])) > _DELIVERY_BYTES:
                break
        return reply(b"[%s]" % b",".join(batch))

    def _due(self, large: bool) -> Iterator[JobId]:
        for job, cluster in self._reactor.engine.ledger.deliveries.items():
            if (cluster.states[job[1]].usage.bytes_out > _LARGE_BYTES) == large:
                yield job

    async def inputs(self, request: web.Request) -> web.Response:
        reactor, dispatcher = self._reactor, self._dispatcher
        if reports := await body_of(request, list[Fetched]):
            with reactor.changing() as now:
                for done in reports:
                    if not done.waits:
                        failure = Failure("input", done.error, done.errno)
                        dispatcher.supply(done.fetch, done.input, failure, now)
                        self._room.forget(done.fetch)
        deadline = time.monotonic() + POLL
        while True:
            reactor.settle()
            waiting = self._room.admit_fetches()
            patience = _LOOK_FOR_ROOM * (1 + waiting // _WAITING_PER_LOOK) if waiting else POLL
            await reactor.until(lambda: any(self._fetches()), patience)
            batch = list(islice(self._fetches(), _FETCHES_PER_BATCH))
            if batch or time.monotonic() >= deadline:
                return reply(batch)

    def _fetches(self) -> Iterator[Fetch]:
        return (fetch for fetch in self._dispatcher.fetches if not self._room.holds_back(fetch))
