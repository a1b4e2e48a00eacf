"""An HTTPS server on loopback, for the parts of a site that tests must play."""

import json
import ssl
import threading
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit


class Request(NamedTuple):
    method: str
    path: str
    query: dict
    headers: dict
    body: bytes


class Raw(bytes):
    """Sent as it is, in place of a reply."""


@contextmanager
def serving(answer, certificate, key, port=0):
    """Yields the port. `answer(request)` returns `Raw`, or a status and bytes or JSON."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            url = urlsplit(self.path)
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            query = dict(parse_qsl(url.query))
            reply = answer(Request(self.command, url.path, query, self.headers, body))
            if not isinstance(reply, Raw):
                status, content = reply
                if isinstance(status, int):
                    status = f"{status} {HTTPStatus(status).phrase}"
                content = content if isinstance(content, bytes) else json.dumps(content).encode()
                head = f"HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {len(content)}"
                reply = f"{head}\r\n\r\n".encode() + (b"" if self.command == "HEAD" else content)
            with suppress(OSError):
                self.wfile.write(reply)

        do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = respond

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.socket.listen(64)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()
