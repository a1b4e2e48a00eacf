"""Reaching the server through the HTTP proxy that `https_proxy` names."""

from __future__ import annotations

import base64
import contextlib
import http.client
import ipaddress
import os
import socket
from urllib.parse import unquote, urlsplit

from .errors import PilotError


class ProxyRefusal(OSError):
    """Asking again would not help, and with a wrong password could lock the account."""


class Proxy:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            if parts.scheme != "http" or not parts.hostname:
                raise ValueError
            self._address = parts.hostname, parts.port or 80
        except ValueError:
            # The value is not quoted: it may hold a password.
            raise PilotError(
                "https_proxy is not of the form http://[USER:PASSWORD@]HOST:PORT."
            ) from None
        self.name = _authority(*self._address)
        self._login = ""
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            encoded = base64.b64encode(os.fsencode(login)).decode()
            self._login = f"Proxy-Authorization: Basic {encoded}\r\n"

    def tunnel(self, host: str, port: int, timeout: float | None) -> socket.socket:
        """`http.client` can do this too, but on Python 3.9 not to an IPv6 address."""
        target = _authority(host.encode("idna").decode(), port)
        request = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{self._login}\r\n"
        sock = socket.create_connection(self._address, timeout)
        try:
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            sock.sendall(request.encode())
            # Its buffer can swallow nothing: in TLS the client speaks first.
            with http.client.HTTPResponse(sock, method="CONNECT") as response:
                response.begin()
            if response.status >= 300:
                kind = ProxyRefusal if response.status in (401, 403, 407) else OSError
                raise kind(f"the proxy answered HTTP {response.status} {response.reason}")
        except BaseException:
            sock.close()
            raise
        return sock


def proxy_for(host: str, port: int) -> Proxy | None:
    url = _variable("https_proxy")
    # No other host's proxy can reach our loopback.
    exempt = ["localhost", "127.0.0.0/8", "::1", *_variable("no_proxy").replace(",", " ").split()]
    if not url or any(_covers(entry.lower(), host, port) for entry in exempt):
        return None
    return Proxy(url)


def _variable(name: str) -> str:
    return os.environ.get(name, os.environ.get(name.upper(), "")).strip()


def _covers(entry: str, host: str, port: int) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    domain = entry.lstrip("*.")
    names = (f".{host}", f".{_authority(host, port)}")
    return entry == "*" or any(name.endswith(f".{domain}") for name in names)


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
