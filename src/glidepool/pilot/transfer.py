"""Downloads and uploads, in constant memory and with retries. They block, so threads run them."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import http.client
import ssl
import time
from collections.abc import Iterator
from typing import BinaryIO, Callable
from urllib.parse import quote, urlsplit

from .clock import now
from .errors import AttemptError, blame, describe
from .server import NETWORK_ERRORS, Server, explanation, pauses

Wanted = Callable[[], bool]
"""Asked between blocks, so that a transfer stops soon after its job is removed."""

_BLOCK = 256 * 1024
_SILENCE = 60.0
_SERVER_ERRORS = 30
"""How often a server that answers, but with an error of its own, is asked again."""
_URL_TRIES = 5
_URL_ALLOWANCE, _URL_SLOWEST = 600.0, 100_000
"""A URL's deadline: this many seconds, and one more for each this many bytes it delivers."""


def _check(wanted: Wanted) -> None:
    if not wanted():
        raise AttemptError("killed", "The transfer was cancelled")


def blocks(read: Callable[[int], bytes], wanted: Wanted) -> Iterator[bytes]:
    while block := read(_BLOCK):
        _check(wanted)
        yield block


def _body(response: http.client.HTTPResponse, wanted: Wanted) -> Iterator[bytes]:
    yield from blocks(response.read1, wanted)
    if response.length:
        raise ConnectionError(f"the connection closed {response.length} bytes early")


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    """Keeps a full disk from passing for a broken connection."""
    try:
        yield
    except OSError as error:
        raise blame("node", "store an input", error) from None


class Blobs:
    """One thread's connection to the server's blobs. It waits out an absent server: if that
    lasts, the lease ends the pilot."""

    def __init__(self, server: Server, wanted: Wanted) -> None:
        self._headers, self._wanted = server.headers, wanted
        self._connection = server.connection(_SILENCE)

    def close(self) -> None:
        self._connection.close()

    def download(self, digest: str, file: BinaryIO) -> None:
        checksum = hashlib.sha256()

        def start_over() -> None:
            nonlocal checksum
            checksum = hashlib.sha256()
            file.seek(0)
            file.truncate()

        def get() -> http.client.HTTPResponse:
            resume = {"Range": f"bytes={file.tell()}-"} if file.tell() else {}
            response = self._request("GET", digest, resume)
            if response.status == 200:
                start_over()
            if response.status in (200, 206):
                for block in _body(response, self._wanted):
                    checksum.update(block)
                    with _writing():
                        file.write(block)
            return response

        for _ in range(3):
            if refusal := self._persist(get):
                raise AttemptError("input", f"the server answered {refusal}", errno.ENOENT)
            if checksum.hexdigest() == digest:
                return
            start_over()
        raise AttemptError("node", "it arrived with the wrong checksum three times", errno.EIO)

    def upload(self, digest: str, file: BinaryIO, size: int) -> None:
        def put() -> http.client.HTTPResponse:
            file.seek(0)
            body = blocks(lambda most: file.read(min(most, size - file.tell())), self._wanted)
            return self._request("PUT", digest, {"Content-Length": str(size)}, body)

        if refusal := self._persist(put):
            raise OSError(errno.EIO, f"the server answered {refusal}")

    def _request(
        self, method: str, digest: str, headers: dict[str, str], body: Iterator[bytes] | None = None
    ) -> http.client.HTTPResponse:
        path = f"/v1/pilots/blobs/{quote(digest, safe='')}"
        self._connection.request(method, path, body, {**self._headers, **headers})
        return self._connection.getresponse()

    def _persist(self, exchange: Callable[[], http.client.HTTPResponse]) -> str | None:
        """Repeat until the server accepts, or return its refusal."""
        errors, waits = 0, pauses()
        while True:
            _check(self._wanted)
            with contextlib.suppress(*NETWORK_ERRORS):
                response = exchange()
                if response.status < 300:
                    response.read()
                    return None
                errors += 1
                if response.status < 500 or errors == _SERVER_ERRORS:
                    refusal = explanation(response)
                    self.close()
                    return refusal
            self.close()
            time.sleep(next(waits))


def download_url(url: str, file: BinaryIO, wanted: Wanted) -> None:
    from urllib import error as urlerror
    from urllib import request

    if urlsplit(url).scheme not in ("http", "https"):
        raise AttemptError("input", "only http and https are supported", errno.EPROTONOSUPPORT)
    address = quote(url, safe="%/:=&?~#+!$,;'@()*[]")
    deadline = now() + _URL_ALLOWANCE
    for tries in range(1, _URL_TRIES + 1):
        _check(wanted)
        file.seek(0)
        file.truncate()
        try:
            with request.urlopen(address, timeout=_SILENCE) as response:
                for block in _body(response, wanted):
                    with _writing():
                        file.write(block)
                    deadline += len(block) / _URL_SLOWEST
                    if now() > deadline:
                        raise TimeoutError("the download is too slow")
            return
        except urlerror.HTTPError as error:
            error.close()
            problem = f"HTTP {error.code} {error.reason}"
            hopeless = error.code < 500 and error.code not in (408, 429)
            number = errno.ENOENT if error.code in (404, 410) else errno.EIO
        except (*NETWORK_ERRORS, ValueError) as error:
            reason = getattr(error, "reason", None)
            cause = reason if isinstance(reason, Exception) else error
            problem, number = describe(cause), errno.EIO
            hopeless = isinstance(cause, (ValueError, http.client.InvalidURL, ssl.CertificateError))
        if hopeless or tries == _URL_TRIES or now() > deadline:
            raise AttemptError("input", problem, number)
        time.sleep(0.25 * 2 ** (tries - 1))
