"""The two doors: a Unix socket for users on this host, and TLS for pilots and users elsewhere."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from aiohttp import web

from glidepool.model.api import MAX_REQUEST_BYTES
from glidepool.server.access import Users
from glidepool.server.actions import Actions
from glidepool.server.admin import Admin
from glidepool.server.blobs import BlobRoutes
from glidepool.server.couriers import Couriers
from glidepool.server.dispatch import Dispatcher
from glidepool.server.pilots import Pilots
from glidepool.server.problems import Problem, as_json
from glidepool.server.queries import Queries
from glidepool.server.results import DIGEST
from glidepool.server.siteroutes import SiteRoutes
from glidepool.server.sites import Sites
from glidepool.server.stories import Stories
from glidepool.server.userlogs import UserLogs

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]
Routes = list[web.RouteDef]

_BLOB = f"blobs/{{digest:{DIGEST}}}"
_ENROLMENT_BYTES = 4096


def unix_door(users: Users, user_routes: Routes) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        users.by_account(request)
        return await handler(request)

    app = web.Application(middlewares=[as_json, guard], client_max_size=MAX_REQUEST_BYTES)
    app.add_routes(user_routes)
    return app


def tls_door(
    users: Users, user_routes: Routes, pilots: Pilots, dispatcher: Dispatcher, blobs: BlobRoutes
) -> web.Application:
    """A route takes one kind of credential: a user's, unless it is listed as a pilot's."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.match_info.route.resource not in pilots_own:
            users.by_token(request)
            return await handler(request.clone(client_max_size=MAX_REQUEST_BYTES))
        if (request.method, request.path) != ("POST", "/v1/pilots"):
            pilot, digest = pilots.authenticate(request), request.match_info.get("digest")
            if digest and not dispatcher.may_transfer(pilot, digest, request.method == "PUT"):
                raise Problem(403, "That file is not one of this pilot's jobs'.")
        return await handler(request)

    app = web.Application(middlewares=[as_json, guard], client_max_size=_ENROLMENT_BYTES)
    pilots_own = {route.resource for route in app.add_routes(for_pilots(pilots, blobs))}
    app.add_routes(user_routes)
    return app


def for_users(
    admin: Admin,
    actions: Actions,
    queries: Queries,
    stories: Stories,
    blobs: BlobRoutes,
    sites: Sites,
    site_routes: SiteRoutes,
    couriers: Couriers,
    user_logs: UserLogs,
) -> Routes:
    return [
        web.get("/v1/pool", admin.info),
        web.put("/v1/pool/slots", admin.set_slots),
        web.post("/v1/pool/stop", admin.stop),
        web.post("/v1/clusters", actions.reserve),
        web.delete("/v1/clusters/{id:[0-9]{1,15}}", actions.give_back),
        web.post("/v1/blobs/missing", blobs.missing),
        web.get("/v1/blobs/limit", blobs.limit),
        web.post("/v1/blobs/room", blobs.room_for_input),
        web.post("/v1/blobs", blobs.put_small),
        web.put(f"/v1/{_BLOB}", blobs.put),
        web.get(f"/v1/{_BLOB}", blobs.get),
        web.post("/v1/submissions", actions.submit),
        web.post("/v1/jobs/act", actions.act),
        web.post("/v1/jobs/query", queries.jobs),
        web.post("/v1/jobs/summary", queries.summary),
        web.post("/v1/jobs/wait", queries.wait),
        web.post("/v1/jobs/why", stories.why),
        web.post("/v1/jobs/events", stories.events),
        web.post("/v1/jobs/output", stories.output),
        web.post("/v1/slots/query", queries.slots),
        web.post("/v1/slots/drain", admin.drain),
        web.post("/v1/tickets", admin.ticket),
        web.post("/v1/pool/reconfig", sites.reconfig),
        web.get("/v1/sites", site_routes.list_sites),
        web.post("/v1/sites/pilots", site_routes.pilots),
        web.post("/v1/sites/remove", site_routes.remove),
        web.post("/v1/sites/downtime", site_routes.downtime),
        web.post("/v1/sites/check", site_routes.check),
        web.post("/v1/sites/logs", site_routes.logs),
        web.post("/v1/jobs/by-site", queries.by_site),
        web.post("/v1/courier/log", user_logs.log),
        web.post("/v1/courier/{lane:outputs|large-outputs}", couriers.outputs),
        web.post("/v1/courier/inputs", couriers.inputs),
    ]


def for_pilots(pilots: Pilots, blobs: BlobRoutes) -> Routes:
    return [
        web.post("/v1/pilots", pilots.enrol),
        web.get("/v1/pilots/channel", pilots.channel),
        web.delete("/v1/pilots/self", pilots.resign),
        web.post("/v1/pilots/room", blobs.room_for_outputs),
        web.put(f"/v1/pilots/{_BLOB}", blobs.put_output),
        web.get(f"/v1/pilots/{_BLOB}", blobs.get),
    ]
