"""The ARC and Kubernetes adapters against a server that misbehaves."""

import threading

import pytest
import uvloop
from sites.https import Raw, serving
from sites.pki import certificate

from glidepool.model.batch import PilotJob
from glidepool.sites.adapter import Context, Refused, SiteError
from glidepool.sites.arc import Arc
from glidepool.sites.kubernetes import Kubernetes

TOKEN = "s3cret-token"
JOBS = [PilotJob(1, b"true"), PilotJob(2, b"true")]
both = pytest.mark.parametrize("kind", [Arc, Kubernetes])


class StandIn:
    def __init__(self, directory, loop):
        self.directory, self.run = directory, loop.run_until_complete
        self.requests, self.adapters, self.answer = [], [], None
        self.pem, self.token = directory / "host.pem", directory / "token"
        self.pem.write_bytes(b"".join(certificate()))
        self.token.write_text(TOKEN)

    def __call__(self, request):
        self.requests.append(request)
        return self.answer(request)

    def adapter(self, kind, answer, **changes):
        self.answer = answer
        settings = {"url": f"localhost:{self.port}", "token_file": self.token, "ca_file": self.pem}
        context = Context("test", "gp", str(self.directory))
        self.adapters.append(kind(kind.settings_type(kind="", **settings | changes), context))
        return self.adapters[-1]

    def complaint(self, call):
        with pytest.raises(SiteError) as raised:
            self.run(call)
        assert TOKEN not in str(raised.value) and str(raised.value).isprintable()
        return str(raised.value)


@pytest.fixture
def server(tmp_path):
    loop = uvloop.new_event_loop()
    server = StandIn(tmp_path, loop)
    with serving(server, server.pem, server.pem) as server.port:
        yield server
        for adapter in server.adapters:
            server.run(adapter.close())
    loop.close()


@both
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((200, b"<html>Maintenance</html>"), "makes no sense"),
        ((200, {"error": "busy"}), "makes no sense"),
        ((200, b'{"job": [{"id": '), "makes no sense"),
        (("503 Try later", b""), "503: Try later"),
        ((500, {"message": f"bad \x1b[2J{TOKEN}"}), "500: bad [2J..."),
        ((401, b""), "does not accept the token in"),
        (Raw(b"HTTP/1.1 307 Moved\r\nLocation: /there\r\nContent-Length: 0\r\n\r\n"), "307"),
        (Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"), "closed the connection"),
        (Raw(b"SSH-2.0-OpenSSH\r\n\r\n"), "not HTTP"),
        (Raw(b""), "closed the connection"),
    ],
)
def test_a_bad_reply_is_neither_an_empty_site_nor_a_refusal(server, kind, reply, words):
    adapter = server.adapter(kind, lambda _: reply)
    for call in (adapter.survey({}), adapter.submit(JOBS), adapter.cancel({1: "a"})):
        assert words in server.complaint(call)


@both
def test_a_hanging_server_meets_the_deadline(server, kind):
    over = threading.Event()
    adapter = server.adapter(kind, lambda _: over.wait(60) and Raw(b""), command_timeout=0.5)
    assert "did not answer in 0.5 s" in server.complaint(adapter.submit(JOBS))
    over.set()


@both
@pytest.mark.parametrize("fault", ["authority", "name"])
def test_an_unverified_server_is_sent_nothing(server, kind, fault):
    changes = {"ca_file": None} if fault == "authority" else {"url": f"127.0.0.1:{server.port}"}
    adapter = server.adapter(kind, None, **changes)
    assert "certificate cannot be verified" in server.complaint(adapter.submit(JOBS))
    assert server.requests == []


def test_a_renewed_token_is_used_at_once(server):
    adapter = server.adapter(Arc, lambda _: (200, b""))
    assert server.run(adapter.survey({})) == {}
    server.token.write_text("new")
    server.run(adapter.survey({}))
    assert [r.headers["Authorization"] for r in server.requests] == [
        f"Bearer {TOKEN}",
        "Bearer new",
    ]


def arc(listing=(), **actions):
    """Answers with the given jobs for each action, and with `files` by their last name."""

    def answer(request):
        if action := request.query.get("action"):
            return 201, {"job": actions[action]}
        if request.path.endswith("/jobs"):
            return 200, {"job": listing}
        return actions.get("files", {}).get(request.path.rpartition("/")[2], (200, b""))

    return answer


def info(job_id, **activity):
    return {"id": job_id, "status-code": "200", "info_document": {"ComputingActivity": activity}}


CREATED = {"status-code": "201", "id": "a"}
UNKNOWN = {"status-code": "404", "id": "a", "info_document": ""}


def test_arc_refuses_some_jobs_inside_a_success(server):
    adapter = server.adapter(Arc, arc(new=[{"status-code": "500", "reason": "full"}, CREATED]))
    assert server.run(adapter.submit(JOBS)) == {1: Refused("full"), 2: "a"}
    assert server.requests[-1][:2] == ("PUT", "/arex/rest/1.0/jobs/a/session/pilot.sh")


def test_arc_gets_no_script_when_its_answers_cannot_be_matched_to_pilots(server):
    adapter = server.adapter(Arc, arc(new=CREATED))
    assert "1 of 2" in server.complaint(adapter.submit(JOBS))
    assert len(server.requests) == 1


@pytest.mark.parametrize(("grace", "phases"), [(300, ["queued"]), (0, [])])
def test_a_new_arc_job_may_be_unlisted_for_a_while(server, monkeypatch, grace, phases):
    monkeypatch.setattr("glidepool.sites.arc.adapter.UNLISTED_SECONDS", grace)
    adapter = server.adapter(Arc, arc(new=CREATED, info=UNKNOWN))
    known = server.run(adapter.submit(JOBS[:1]))
    assert [status.phase for status in server.run(adapter.survey(known)).values()] == phases


def test_an_arc_job_has_gone_only_when_arc_says_so_of_that_job(server):
    adapter = server.adapter(Arc, arc(info=info("a", State="arcrest:RUNNING")))
    assert server.run(adapter.survey({1: "a"}))[1].phase == "running"
    server.answer = arc(info=[])
    assert "no answer" in server.complaint(adapter.survey({1: "a"}))
    server.answer = arc(info=UNKNOWN)
    assert server.run(adapter.survey({1: "a"})) == {}


def test_a_nameless_arc_job_is_identified_and_a_strangers_is_asked_about_once(server):
    listing = [{"id": "a", "state": "FAILED"}, {"id": "b", "state": "RUNNING"}]
    files = {"local": (200, b"rerun=0\njobname=gp-7\n"), "failed": (200, b"Job timeout\n")}
    adapter = server.adapter(Arc, arc(listing, info=[info("a"), info("b", Name="x")], files=files))
    for _ in range(2):
        assert server.run(adapter.survey({})) == {7: ("a", "ended", "FAILED: Job timeout", "")}
    assert sum(b'"b"' in request.body for request in server.requests) == 1


def test_arc_failing_to_kill_is_an_error(server):
    adapter = server.adapter(Arc, arc(kill={"id": "a", "status-code": "505", "reason": "busy"}))
    assert "kill failed for job a: busy" in server.complaint(adapter.cancel({1: "a"}))


def test_kubernetes_leaves_out_a_pilot_whose_fate_is_unknown(server):
    def answer(request):
        return (504, b"") if b'"gp-1"' in request.body else (403, {"message": "exceeded quota"})

    adapter = server.adapter(Kubernetes, answer)
    assert server.run(adapter.submit(JOBS)) == {2: Refused("exceeded quota")}


@pytest.mark.parametrize("expires", [True, False])
def test_part_of_a_kubernetes_list_is_not_the_list(server, expires):
    def answer(request):
        if expires and "continue" in request.query:
            return 410, {"message": "too old"}
        return 200, {"metadata": {"continue": "more"}, "items": []}

    message = server.complaint(server.adapter(Kubernetes, answer).survey({}))
    assert ("too old" if expires else "repeats one page") in message
