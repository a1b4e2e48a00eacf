"""Which user a request comes from. This looks only at its connection and its headers."""

from __future__ import annotations

import hashlib
import os
import socket
import struct

from aiohttp import web

from glidepool.server.problems import Problem


class Users:
    """Each method names the user, or refuses the request. So far the only user is the owner."""

    def __init__(self, owner: str, secret: str) -> None:
        self._by_account = {os.geteuid(): owner}
        self._by_token = {_hashed(secret): owner}

    def by_account(self, request: web.Request) -> str:
        peer = request.get_extra_info("socket")
        credentials = peer and peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        if credentials and (user := self._by_account.get(struct.unpack("iII", credentials)[1])):
            return user
        raise Problem(403, "Only the account that runs this pool may use it.")

    def by_token(self, request: web.Request) -> str:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme == "Bearer" and (user := self._by_token.get(_hashed(token))):
            return user
        raise Problem(401, "The pool knows no user with this credential.")


def _hashed(token: str) -> bytes:
    """Looking up a hash takes a time that tells nothing about the token."""
    return hashlib.sha256(token.encode(errors="replace")).digest()
