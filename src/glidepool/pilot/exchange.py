"""One HTTP request to a storage server, through the site's web proxy if it has one."""

from __future__ import annotations

import contextlib
import http.client
import socket
import ssl
import threading
from collections.abc import Iterator
from typing import Any
from urllib import request

from .effort import GLANCE, Wanted
from .transfer import SILENCE

_GO_AHEAD_WAIT = 2.0
_RECEIPT_WAIT = 300.0
"""A server may work out a checksum of the whole file before it answers."""
_STATUS = slice(9, 12)


class _Plain(http.client.HTTPConnection):
    """It asks before it sends a body: a door redirects or refuses an upload without reading it."""

    sockets: list[socket.socket]

    def connect(self) -> None:
        super().connect()
        self.sockets.append(self.sock)

    def request(  # type: ignore[override]
        self, method: str, url: str, body: Iterator[bytes] | None, headers: dict[str, str], **_: Any
    ) -> None:
        super().request(
            method, url, None, {**headers, "Expect": "100-continue"} if body else headers
        )
        if body and self._may_send(method):
            # If the server hangs up, its answer may still be there to say why.
            with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                for block in body:
                    self.send(block)
            self.sock.settimeout(_RECEIPT_WAIT)

    def _may_send(self, method: str) -> bool:
        response = http.client.HTTPResponse(self.sock, method=method)
        self.sock.settimeout(_GO_AHEAD_WAIT)
        try:
            status = response.fp.peek()[_STATUS]
        except socket.timeout:
            response.close()
            return True
        finally:
            self.sock.settimeout(SILENCE)
        # What has been peeked at is in this one's buffer.
        self.response_class = lambda *_, **__: response  # type: ignore[assignment]
        return status == b"100"


class _Secure(_Plain, http.client.HTTPSConnection):
    pass


class _Handler(request.AbstractHTTPHandler):
    def __init__(self, tls: ssl.SSLContext | None) -> None:
        super().__init__()
        self._tls = tls
        self.sockets: list[socket.socket] = []

    def http_request(self, asked: request.Request) -> request.Request:
        return self.do_request_(asked)

    https_request = http_request

    def http_open(self, asked: request.Request) -> http.client.HTTPResponse:
        return self.do_open(self._connection, asked)  # type: ignore[arg-type]

    https_open = http_open

    def _connection(self, host: str, timeout: float) -> _Plain:
        if self._tls:
            connection: _Plain = _Secure(host, timeout=timeout, context=self._tls)
        else:
            connection = _Plain(host, timeout=timeout)
        connection.sockets = self.sockets
        return connection


@contextlib.contextmanager
def exchange(
    method: str,
    address: str,
    headers: dict[str, str],
    body: Iterator[bytes] | None,
    tls: ssl.SSLContext | None,
    wanted: Wanted,
) -> Iterator[http.client.HTTPResponse]:
    """Yields the response, whatever its status. `tls` is for https addresses only."""
    opener, handler = request.OpenerDirector(), _Handler(tls)
    opener.add_handler(handler)
    if tls or "Authorization" not in headers:  # or the proxy could read it
        opener.add_handler(request.ProxyHandler())
    if body:
        headers = {"Content-Type": "application/octet-stream", **headers}
    over = threading.Event()
    threading.Thread(target=_cut_off, args=(handler.sockets, wanted, over), daemon=True).start()
    try:
        asked = request.Request(address, body, headers, method=method)
        with opener.open(asked, timeout=SILENCE) as response:
            yield response
    finally:
        over.set()


def _cut_off(sockets: list[socket.socket], wanted: Wanted, over: threading.Event) -> None:
    """Wake a transfer that is waiting on a silent server when its attempt is killed."""
    while not over.wait(GLANCE):
        if not wanted():
            for each in sockets:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(each, socket.SHUT_RDWR)  # beneath TLS, which is in use
