"""Routes that move files' contents, in constant memory."""

from __future__ import annotations

import asyncio
import hashlib
from contextlib import closing

from aiohttp import web

from glidepool.model.api import SMALL_BLOB_BYTES
from glidepool.server.problems import Problem, body_of, reply
from glidepool.server.reactor import Reactor
from glidepool.store.blobs import WrongDigest

_BLOCK_BYTES = 1 << 20


def _damaged(digest: str) -> Problem:
    return Problem(400, f"The bytes that arrived do not have the checksum {digest}.")


class BlobRoutes:
    def __init__(self, reactor: Reactor, owner: str) -> None:
        self._reactor, self._owner = reactor, owner
        self._blobs = reactor.store.blobs

    async def missing(self, request: web.Request) -> web.Response:
        """This waits for no commit: a promise that a crash breaks is caught at submit."""
        digests = await body_of(request, list[str])
        with self._reactor.changing() as now:
            return reply([d for d in digests if not self._blobs.promise(self._owner, d, now)])

    async def put_small(self, request: web.Request) -> web.Response:
        return await self._add(await body_of(request, dict[str, bytes]))

    async def put(self, request: web.Request) -> web.Response:
        digest = request.match_info["digest"]
        if request.content_length is not None and request.content_length <= SMALL_BLOB_BYTES:
            return await self._add({digest: await request.content.read()})
        try:
            with closing(self._blobs.upload(self._owner, digest)) as upload:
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
                    self._blobs.add(self._owner, digest, None, now)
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
        with self._reactor.changing() as now:
            for digest, data in blobs.items():
                self._blobs.add(self._owner, digest, data, now)
        await self._reactor.committed()
        return reply({})
