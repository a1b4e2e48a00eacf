"""Reaching the server from a node whose only way out is an HTTP proxy."""

import base64
import contextlib
import select
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from processes import eventually

from glidepool.pilot.errors import PilotError
from glidepool.pilot.proxy import proxy_for

LOGIN = "Basic " + base64.b64encode(b"ann:p@ss word").decode()


class Tunnel(BaseHTTPRequestHandler):
    """Takes every host name to mean this host."""

    def do_CONNECT(self):
        self.server.targets.append(self.path)
        if self.headers["Proxy-Authorization"] != LOGIN:
            self.send_error(407)
            return
        port = int(self.path.rpartition(":")[2])
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as far:
            self.send_response(200)
            self.end_headers()
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def proxy():
    with ThreadingHTTPServer(("127.0.0.1", 0), Tunnel) as server:
        server.targets = []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def spawn_behind(proxy, pool, login, host="pool.invalid"):
    ticket = pool.ticket(url=f"https://{host}:{pool.port}")
    env = {"https_proxy": f"http://{login}@127.0.0.1:{proxy.server_port}", "no_proxy": ""}
    return pool.spawn("--ticket", ticket, env=env)


@pytest.mark.parametrize("host", ["pool.invalid", "[2001:db8::1]"])
def test_the_channel_blobs_and_the_guardians_report_go_through_it(proxy, pool, host):
    pilot = spawn_behind(proxy, pool, "ann:p%40ss%20word", host)
    pool.expect("hello")
    ended = pool.run("cat in in > out", inputs=[pool.blob("in", b"x" * 100_000)])
    assert pool.files(ended) == {"out": b"x" * 200_000}
    pilot.kill()
    eventually(lambda: pool.resigned)
    assert set(proxy.targets) == {f"{host}:{pool.port}"}


def test_a_wrong_password_is_not_retried_and_never_shown(proxy, pool):
    assert spawn_behind(proxy, pool, "ann:hunter2").wait() == 1
    last = pool.log.splitlines()[-1]
    assert f"through the proxy 127.0.0.1:{proxy.server_port}" in last and "HTTP 407" in last
    assert "hunter2" not in pool.log
    assert len(proxy.targets) == 2  # the enrolment, and the guardian's report


@pytest.mark.parametrize(
    ("host", "no_proxy", "direct"),
    [
        ("pool.example.org", "", False),
        ("pool.example.org", "*", True),
        ("pool.example.org", "other.org, .Example.org", True),
        ("pool.example.org", "example.org:9618", True),
        ("pool.example.org", "example.org:80,ample.org,.", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "192.0.2.7:9618", True),
        ("192.0.2.7", "192.0.2.8", False),
        ("2001:db8::1", "[2001:db8::1]", True),
        ("127.0.0.1", "", True),
        ("localhost", "", True),
    ],
)
def test_no_proxy_and_loopback_are_exempt(monkeypatch, host, no_proxy, direct):
    monkeypatch.delenv("https_proxy", raising=False)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", no_proxy)
    assert (proxy_for(host, 9618) is None) == direct


@pytest.mark.parametrize("url", ["socks5://proxy.invalid:1080", "http://proxy.invalid:port"])
def test_a_proxy_that_cannot_be_used_is_named(monkeypatch, url):
    monkeypatch.setenv("https_proxy", url)
    monkeypatch.setenv("no_proxy", "")
    with pytest.raises(PilotError, match="https_proxy is not of the form"):
        proxy_for("pool.invalid", 9618)
