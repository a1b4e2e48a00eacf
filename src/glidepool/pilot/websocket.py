"""The client's half of RFC 6455, on a non-blocking TLS socket."""

from __future__ import annotations

import base64
import http.client
import os
import ssl
import struct
from collections.abc import Iterator

from .protocol import MAX_FRAME_BYTES
from .server import Server, explanation

_FINAL, _MASKED = 0x80, 0x80
_TEXT, _CLOSE, _PING, _PONG = 0x1, 0x8, 0x9, 0xA
_TLS_RECORD = 16 * 1024
_WOULD_BLOCK = (ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Disowned(Exception):
    """The server no longer knows this pilot."""


def dial(server: Server, path: str, timeout: float) -> WebSocket:
    """Connect and shake hands. Blocks."""
    connection = server.connection(timeout)
    upgrade = {
        "Connection": "Upgrade",
        "Upgrade": "websocket",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": base64.b64encode(os.urandom(16)).decode(),
    }
    try:
        connection.request("GET", path, headers={**server.headers, **upgrade})
        # Its buffer can swallow no frame: the server says nothing until it has heard `Hello`.
        with connection.getresponse() as response:
            if response.status == 401:
                raise Disowned
            if response.status != 101:
                raise http.client.HTTPException(explanation(response))
        sock, connection.sock = connection.sock, None
        return WebSocket(sock)
    finally:
        connection.close()


class WebSocket:
    def __init__(self, sock: ssl.SSLSocket) -> None:
        sock.setblocking(False)
        self._socket = sock
        self.fd = sock.fileno()
        self._received = bytearray()
        self._fragments = bytearray()
        self.unsent = bytearray()

    def send(self, payload: bytes, opcode: int = _TEXT) -> None:
        """Queue one frame for `flush`."""
        size = len(payload)
        # The mask is zero. Masking hides chosen bytes from proxies, which TLS does already.
        if size < 126:
            header = struct.pack("!BB4x", _FINAL | opcode, _MASKED | size)
        elif size < 1 << 16:
            header = struct.pack("!BBH4x", _FINAL | opcode, _MASKED | 126, size)
        else:
            header = struct.pack("!BBQ4x", _FINAL | opcode, _MASKED | 127, size)
        self.unsent += header
        self.unsent += payload

    def flush(self) -> bool:
        """Write what the socket will take, and say whether that was anything."""
        before = len(self.unsent)
        try:
            while self.unsent:
                del self.unsent[: self._socket.send(self.unsent[:_TLS_RECORD])]
        except _WOULD_BLOCK:
            pass
        return len(self.unsent) < before

    def receive(self) -> Iterator[bytearray]:
        """The messages that have arrived. Raises `OSError` once the connection is over."""
        # Reading whole records leaves nothing inside OpenSSL, where epoll could not see it.
        for _ in range(64):
            try:
                record = self._socket.recv(_TLS_RECORD)
            except _WOULD_BLOCK:
                return
            if not record:
                raise ConnectionError("the server closed the connection")
            self._received += record
            yield from self._messages()
            if not self._received:
                return

    def _messages(self) -> Iterator[bytearray]:
        buffer = self._received
        while len(buffer) >= 2:
            first, size, start = buffer[0], buffer[1], 2
            if size >= 126:
                start = 4 if size == 126 else 10
                size = int.from_bytes(buffer[2:start], "big")
            if size + len(self._fragments) > MAX_FRAME_BYTES:
                raise ConnectionError("the server sent an oversized message")
            if len(buffer) < start + size:
                return
            payload, opcode = buffer[start : start + size], first & 0x0F
            del buffer[: start + size]
            if opcode == _CLOSE:
                reason = payload[2:].decode(errors="replace")
                raise ConnectionError(reason or "the server closed the connection")
            if opcode == _PING:
                self.send(bytes(payload), _PONG)
            elif opcode == _PONG:
                pass
            elif not first & _FINAL:
                self._fragments += payload
            elif self._fragments:
                payload, self._fragments = self._fragments + payload, bytearray()
                yield payload
            else:
                yield payload

    def close(self) -> None:
        self._socket.close()
