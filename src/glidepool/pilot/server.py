"""Blocking HTTPS requests to the pool's server."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl
import time
from collections.abc import Iterator
from urllib.parse import urlsplit

from .clock import now
from .errors import PilotError, describe
from .log import log
from .protocol import Enrolment
from .proxy import Proxy, ProxyRefusal, proxy_for

NETWORK_ERRORS = (OSError, http.client.HTTPException)


def pauses() -> Iterator[float]:
    """Waits between tries: short while a restart is likely, then a few seconds."""
    pause = 0.05
    while True:
        yield pause
        pause = min(pause * 1.3, 3.0)


def explanation(response: http.client.HTTPResponse) -> str:
    text = " ".join(response.read(500).decode(errors="replace").split())
    return f"HTTP {response.status} {text if text and text.isprintable() else response.reason}"


class _Tunnel(http.client.HTTPSConnection):
    proxy: Proxy
    tls: ssl.SSLContext

    def connect(self) -> None:
        sock = self.proxy.tunnel(self.host, self.port, self.timeout)
        self.sock = self.tls.wrap_socket(sock, server_hostname=self.host)


class Server:
    def __init__(self, url: str, ca: str, credential: str) -> None:
        self.url, self.credential = url, credential
        self.headers = {"Authorization": f"Bearer {credential}"}
        try:
            parts = urlsplit(url)
            if parts.scheme != "https" or not parts.hostname:
                raise ValueError(f"{url!r} is not an https:// address")
            self.host, self.port, self.authority = parts.hostname, parts.port or 443, parts.netloc
            self._tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            # Only this pool's authority is trusted, so the name that was dialled adds nothing.
            self._tls.check_hostname = False
            self._tls.load_verify_locations(cadata=ca)
        except (ValueError, TypeError, ssl.SSLError) as error:
            raise PilotError(f"The ticket is damaged: {describe(error)}. Get a new one.") from None
        self._proxy = proxy_for(self.host, self.port)
        self.route = f"{url} through the proxy {self._proxy.name}" if self._proxy else url
        self._problem = "no answer"

    def connection(self, timeout: float) -> http.client.HTTPSConnection:
        kind = _Tunnel if self._proxy else http.client.HTTPSConnection
        connection = kind(
            self.host, self.port, timeout=timeout, context=self._tls, blocksize=256 * 1024
        )
        if self._proxy and isinstance(connection, _Tunnel):
            connection.proxy, connection.tls = self._proxy, self._tls
        return connection

    def enrol(self, secret: str, patience: float) -> None:
        enrolment: Enrolment = {"secret": secret, "credential": self.credential}
        headers = {"Content-Type": "application/json"}
        body = json.dumps(enrolment)
        try:
            self._insist("POST", "/v1/pilots", body, headers, patience, quiet=False)
        except KeyboardInterrupt as signal:
            raise PilotError(
                f"Cannot reach {self.route}: {self._problem}, until {signal}."
            ) from None

    def resign(self, patience: float) -> None:
        """Say that no job of this pilot runs any more. If that fails, the lease says it later."""
        with contextlib.suppress(PilotError):
            self._insist("DELETE", "/v1/pilots/self", "", self.headers, patience, quiet=True)

    def _insist(
        self,
        method: str,
        path: str,
        body: str,
        headers: dict[str, str],
        patience: float,
        quiet: bool,
    ) -> None:
        deadline = now() + patience
        for pause in pauses():
            try:
                with contextlib.closing(self.connection(min(patience, 20))) as connection:
                    connection.request(method, path, body, headers)
                    response = connection.getresponse()
                    if response.status < 300:
                        return
                    self._problem = explanation(response)
                    if response.status < 500:
                        raise PilotError(
                            f"{self.url} refused this pilot ({self._problem}). "
                            "A ticket works once: get a new one."
                        )
            except ssl.SSLCertVerificationError as error:
                raise PilotError(
                    f"{self.route} is not the pool that issued the ticket "
                    f"(TLS: {error.verify_message})."
                ) from None
            except ProxyRefusal as error:
                raise PilotError(f"Cannot reach {self.route}: {error}.") from None
            except NETWORK_ERRORS as error:
                self._problem = describe(error)
            if now() + pause > deadline:
                raise PilotError(f"Cannot reach {self.route}: {self._problem}.")
            if not quiet:
                log(f"waiting up to {patience:g} s for {self.route} ({self._problem})")
                quiet = True
            time.sleep(pause)
