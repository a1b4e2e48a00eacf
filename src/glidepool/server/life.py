"""The server from start to stop: its parts put together, its chores, and an orderly exit."""

from __future__ import annotations

import asyncio
import gc
import logging
import os
import pwd
import signal
import socket
import time
from contextlib import AsyncExitStack, closing, suppress

import uvloop
from aiohttp import web

from glidepool.formats.poolfile import SettingsError
from glidepool.model.home import Home
from glidepool.model.settings import Settings
from glidepool.server import listening, routes
from glidepool.server.actions import Actions
from glidepool.server.admin import Admin
from glidepool.server.blobs import BlobRoutes
from glidepool.server.children import Child
from glidepool.server.couriers import Couriers
from glidepool.server.dispatch import Dispatcher
from glidepool.server.identity import Identity, load_keys
from glidepool.server.listening import CannotStart
from glidepool.server.local import LocalPilot
from glidepool.server.pilots import Pilots
from glidepool.server.problems import Problem
from glidepool.server.queries import Queries
from glidepool.server.reactor import Reactor
from glidepool.server.siteroutes import SiteRoutes
from glidepool.server.sites import Sites, load_settings
from glidepool.server.stories import Stories
from glidepool.server.userlogs import UserLogs
from glidepool.store.database import UnusableStore
from glidepool.store.store import Store

_CHORES_EVERY, _TIDY_EVERY = 0.5, 300.0
_BLOB_GRACE = 3600.0
_DELIVERY_PATIENCE = 15.0

_log = logging.getLogger(__name__)


def run(home: Home, lock: int, slots: int | None) -> None:
    try:
        settings = load_settings(home)
        os.close(os.open(home.database, os.O_RDWR | os.O_CREAT, 0o600))
        store = Store(home.database, home.blobs)
    except (SettingsError, UnusableStore) as error:
        raise CannotStart(str(error)) from None
    with closing(store):
        uvloop.run(_serve(home, lock, settings, store, slots))


async def _serve(
    home: Home, lock: int, settings: Settings, store: Store, slots: int | None
) -> None:
    server = Server(home, lock, settings, store)
    await server.serve(slots)


def _account() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        return f"uid{os.geteuid()}"


class Server:
    def __init__(self, home: Home, lock: int, settings: Settings, store: Store) -> None:
        self._home, self._lock = home, lock
        self._reactor = reactor = Reactor(settings, store)
        self._tls, authority = load_keys(home.keys, settings.pool.name)
        self._pilot_socket = listening.pilot_socket(
            settings.pool.listen, store.fact("port"), bool(reactor.engine.pilots)
        )
        self._port: int = self._pilot_socket.getsockname()[1]
        public, loopback = listening.addresses(settings.pool, self._port)
        self._identity = identity = Identity(
            _account(), socket.gethostname(), self._port, f"https://{loopback}", authority
        )
        dispatcher = Dispatcher(reactor)
        blobs = BlobRoutes(reactor, identity.owner)
        self._courier = Child(home, "courier")
        self._local = LocalPilot(home, reactor, identity)
        self._pilots = Pilots(reactor, dispatcher)
        self._pilots.on_hello.append(self._local.on_hello)
        self._admin = Admin(reactor, identity, self._local)
        self._pilot_app = routes.for_pilots(self._pilots, dispatcher, blobs)
        self._sites = Sites(home, reactor, identity)
        self._user_app = routes.for_users(
            self._admin,
            Actions(reactor, identity),
            Queries(reactor),
            Stories(reactor, dispatcher),
            blobs,
            self._sites,
            SiteRoutes(reactor, self._sites),
            Couriers(reactor, dispatcher),
            UserLogs(reactor, str(public)),
        )

    async def serve(self, slots: int | None) -> None:
        reactor, admin = self._reactor, self._admin
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, admin.stopping.set)
        with reactor.changing():
            self._sites.start()
            reactor.store.set_fact("port", self._port)
            if slots is not None:
                reactor.store.set_fact("local_slots", slots)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._until_courier_is_gone)
            doors = (
                (self._pilot_app, self._pilot_socket, self._tls),
                (self._user_app, listening.user_socket(self._home), None),
            )
            for app, listener, tls in doors:
                runner = web.AppRunner(
                    app, access_log=None, handler_cancellation=True, shutdown_timeout=0.02
                )
                await runner.setup()
                stack.push_async_callback(runner.cleanup)
                await web.SockSite(runner, listener, ssl_context=tls, backlog=4096).start()
            _log.info("Serving %s, and pilots on port %d.", self._home.directory, self._port)
            gc.freeze()
            for chore in (self._announce_readiness(), self._do_chores()):
                stack.callback(asyncio.create_task(chore).cancel)
            await admin.stopping.wait()
            await self._wind_down()

    async def _announce_readiness(self) -> None:
        try:
            await self._local.until_ready()
        except Problem as problem:
            _log.error("%s", problem)
        finally:
            self._admin.ready.set()

    async def _do_chores(self) -> None:
        tidied = time.monotonic()
        while os.fstat(self._lock).st_nlink:
            try:
                if self._courier.startable:
                    self._courier.start("glidepool.client.courier")
                await self._local.keep_running()
                self._pilots.expire_leases()
                if time.monotonic() > tidied + _TIDY_EVERY:
                    tidied = time.monotonic()
                    self._tidy()
            except (Problem, OSError) as error:
                _log.error("A chore failed: %s", error)
            await asyncio.sleep(_CHORES_EVERY)
        _log.warning("Stopping, because %s has been deleted.", self._home.directory)
        self._admin.stopping.set()

    def _tidy(self) -> None:
        # A pilot that uploaded an output may be cut off for a whole lease before it reports it.
        grace = max(_BLOB_GRACE, 2 * self._reactor.settings.pool.lease)
        with self._reactor.changing() as now:
            self._reactor.store.tidy(now, grace)

    async def _wind_down(self) -> None:
        reactor = self._reactor
        await asyncio.gather(self._local.stop(), self._sites.stop())
        await reactor.until(
            lambda: not reactor.unlogged and not reactor.engine.ledger.deliveries,
            _DELIVERY_PATIENCE,
        )
        _log.info("Stopped.")

    async def _until_courier_is_gone(self) -> None:
        self._reactor.settle()
        with suppress(TimeoutError):
            async with asyncio.timeout(_DELIVERY_PATIENCE):
                while self._courier.alive:
                    await asyncio.sleep(0.01)
