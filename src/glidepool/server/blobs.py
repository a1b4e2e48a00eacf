"""Routes that move files' contents, in constant memory."""

from __future__ import annotations

import asyncio
import hashlib
from collections.abc import Callable
from contextlib import closing

from aiohttp import web

from glidepool.model.api import SMALL_BLOB_BYTES, RoomRequest
from glidepool.model.courier import Fetch
from glidepool.model.reasons import StoreFull
from glidepool.pilot import protocol
from glidepool.server.problems import Problem, body_of, reply
from glidepool.server.reactor import Reactor
from glidepool.server.room import Answer, Room
from glidepool.store.blobs import WrongDigest

_BLOCK_BYTES = 1 << 20
_ROOM_REQUEST_BYTES = 16 << 20
_LOOKS, _BETWEEN_LOOKS, _FEW = 20, 0.05, 8
_ASKS_PER_SECOND, _LONGEST_RETRY = 50, 10


def _damaged(digest: str) -> Problem:
    return Problem(400, f"The bytes that arrived do not have the checksum {digest}.")


class BlobRoutes:
    def __init__(
        self, reactor: Reactor, owner: str, room: Room, pilot_of: Callable[[web.Request], int]
    ) -> None:
        self._reactor, self._owner, self._room, self._pilot_of = reactor, owner, room, pilot_of
        self._blobs = reactor.store.blobs

    async def missing(self, request: web.Request) -> web.Response:
        """This waits for no commit: a promise that a crash breaks is caught at submit."""
        digests = await body_of(request, list[str])
        with self._reactor.changing() as now:
            return reply([d for d in digests if not self._blobs.promise(self._owner, d, now)])

    async def limit(self, _: web.Request) -> web.Response:
        return reply(self._room.limit)

    async def room_for_input(self, request: web.Request) -> web.Response:
        asked = await body_of(request, RoomRequest)
        if "fetch" in asked:
            return self._answer(self._room.for_fetch(Fetch(*asked["fetch"]), asked["sizes"]))
        return self._answer(self._room.for_submit(asked.get("submit", ""), asked["sizes"]))

    async def room_for_outputs(self, request: web.Request) -> web.Response:
        pilot = self._pilot_of(request)
        asked = await body_of(request.clone(client_max_size=_ROOM_REQUEST_BYTES), protocol.Room)
        # Room is often a moment away, and the job's slot is idle meanwhile.
        for _ in range(_LOOKS):
            answer = self._room.for_outputs(pilot, asked["attempt"], asked["sizes"])
            if not isinstance(answer, StoreFull) or self._room.pilots_waiting > _FEW:
                break
            await asyncio.sleep(_BETWEEN_LOOKS)
        await self._reactor.committed()
        return self._answer(answer)

    def _answer(self, answer: Answer) -> web.Response:
        if not isinstance(answer, StoreFull):
            return reply(answer)
        response = reply({"error": answer.message}, 503)
        response.headers["Retry-After"] = str(
            min(1 + self._room.pilots_waiting // _ASKS_PER_SECOND, _LONGEST_RETRY)
        )
        return response

    async def put_small(self, request: web.Request) -> web.Response:
        return await self._add(await body_of(request, dict[str, bytes]))

    async def put_output(self, request: web.Request) -> web.Response:
        return await self.put(request, self._pilot_of(request))

    async def put(self, request: web.Request, pilot: int | None = None) -> web.Response:
        digest, size = request.match_info["digest"], request.content_length
        if size is None or "Content-Encoding" in request.headers:
            raise Problem(411, "An upload must state its length, and must not be compressed.")
        if size <= SMALL_BLOB_BYTES:
            return await self._add({digest: await request.content.read()})
        if isinstance(claim := self._room.for_upload(pilot, digest, size), StoreFull):
            return self._answer(claim)
        try:
            with (
                self._room.receiving(claim, digest),
                closing(self._blobs.upload(self._owner, digest)) as upload,
            ):
                block = bytearray()
                async for data in request.content.iter_any():
                    block += data
                    if len(block) >= _BLOCK_BYTES:
                        await asyncio.to_thread(upload.write, block)
                        block = bytearray()
                await asyncio.to_thread(upload.write, block)
                await asyncio.to_thread(upload.sync)
                upload.publish()
                with self._reactor.changing() as now:
                    self._blobs.add_file(self._owner, digest, size, now, pilot is not None)
        except WrongDigest:
            raise _damaged(digest) from None
        except ConnectionError:
            raise
        except OSError as error:
            raise Problem(507, f"The pool cannot store the file: {error.strerror}.") from None
        await self._reactor.committed()
        return reply({})

    async def get(self, request: web.Request) -> web.StreamResponse:
        digest = request.match_info["digest"]
        if (data := self._blobs.small(self._owner, digest)) is not None:
            return web.Response(body=data)
        if not self._blobs.has(self._owner, digest):
            raise Problem(404, f"The pool has no file with the checksum {digest}.")
        return web.FileResponse(self._blobs.path(self._owner, digest), chunk_size=_BLOCK_BYTES)

    async def _add(self, blobs: dict[str, bytes]) -> web.Response:
        for digest, data in blobs.items():
            if hashlib.sha256(data).hexdigest() != digest:
                raise _damaged(digest)
            if len(data) > SMALL_BLOB_BYTES:
                raise Problem(413, f"A file of over {SMALL_BLOB_BYTES:,} bytes needs a PUT.")
        with self._reactor.changing() as now:
            for digest, data in blobs.items():
                self._blobs.add(self._owner, digest, data, now)
        await self._reactor.committed()
        return reply({})
