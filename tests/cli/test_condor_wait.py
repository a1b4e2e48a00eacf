"""`condor_wait`, on logs that are written here. It needs no pool."""

import json
import re

import pytest
from cli.shims import shims

DONE, EXPIRED = (0, "All jobs done.\n", ""), (1, "Time expired.\n", "")


@pytest.fixture
def condor(tmp_path):
    return shims(tmp_path, tmp_path / "no-pool")


def events(*entries):
    """Each entry is an event's number and its job, as in `5 12.0`."""
    text = ""
    for entry in entries:
        number, cluster, proc = map(int, entry.replace(".", " ").split())
        text += f"{number:03} ({cluster:03}.{proc:03}.000) 2026-01-02 03:04:05 On host: <h>\n...\n"
    return text


def look(condor, text, flags=""):
    (condor.work / "log").write_text(text)
    return condor.attempt(f"wait -wait 0 log {flags}")


@pytest.mark.parametrize(
    ("entries", "flags", "result"),
    [
        (["0 1.0", "0 1.1", "5 1.0", "9 1.1"], "", DONE),
        (["0 1.0", "0 1.1", "5 1.0", "12 1.1"], "", EXPIRED),
        (["0 1.0", "0 1.1", "5 1.0"], "1.0", DONE),
        (["0 1.100", "0 1.1000", "5 1.100"], "1.100", DONE),
        (["0 100.0", "0 1000.0", "5 100.0"], "100", DONE),
        (["0 100.0", "0 1000.0", "5 100.0"], "1000", EXPIRED),
        pytest.param(["0 1.0", "5 1.0", "0 2.0"], "", EXPIRED, id="a log that is used again"),
        pytest.param(["0 1.0", "5 1.0", "0 1.0"], "", EXPIRED, id="a retried job"),
        (["0 1.0", "5 1.0", "0 1.0"], "-num 1", EXPIRED),
        (["0 1.0", "5 1.0", "0 1.0", "5 1.0"], "", DONE),
        (["0 1.0", "0 1.1", "5 1.1"], "-num 1", (0, "Specifed number of jobs (1) done.\n", "")),
        pytest.param(["35 1.-1", "0 1.0", "5 1.0"], "", EXPIRED, id="an open factory"),
        (["35 1.-1", "0 1.0", "5 1.0"], "1.0", DONE),
        (["35 1.-1", "0 1.0", "5 1.0", "36 1.-1"], "1", DONE),
        ([], "", EXPIRED),
    ],
)
def test_it_knows_when_the_jobs_have_ended(condor, entries, flags, result):
    assert look(condor, events(*entries), flags) == result


def test_an_event_counts_once_it_is_whole(condor):
    assert look(condor, events("0 1.0", "5 1.0")[:-1]) == EXPIRED


def test_windows_line_ends_and_a_long_log_make_no_difference(condor):
    text = events(*(f"{number} 1.{proc}" for number in (0, 5) for proc in range(20_000)))
    assert look(condor, text.replace("\n", "\r\n"), "-num 20000")[0] == 0


@pytest.mark.parametrize("change", ["grows", "is replaced"])
def test_it_follows_a_log_that(condor, change):
    log, ending = condor.work / "log", events("1 7.0", "5 7.0")
    log.write_text(events("0 7.0"))
    with condor.start("wait -status -wait 60 log") as process:
        assert process.stdout.readline() == "7.0.0 submitted\n"
        if change == "is replaced":
            log.rename(condor.work / "log.old")
        with log.open("ab", buffering=0) as file:
            for byte in ending.encode():
                file.write(bytes([byte]))
        rest = process.stdout.read()
    assert rest == "7.0.0 executing on host <h>\n7.0.0 completed\nAll jobs done.\n"
    assert process.returncode == 0


def test_echo_prints_the_chosen_jobs_events_as_text(condor):
    text = events("0 1.0", "0 2.0", "9 1.0").replace("<h>", "\x1b[2J")
    echoed = events("0 1.0", "9 1.0").replace("<h>", "\\x1b[2J")
    assert look(condor, text, "1 -echo")[1] == echoed + "All jobs done.\n"


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("log 2", "log does not mention that job"),
        ("absent", "Couldn't open absent: No such file or directory"),
        ("job.sub", "job.sub is not a user log"),
        ("log two", "Couldn't understand job number: two"),
        ("log -num 0", "-num needs a whole number, 1 or more"),
        ("", "name one log"),
    ],
)
def test_it_never_reports_success_for_jobs_that_it_has_not_seen(condor, line, complaint):
    (condor.work / "log").write_text(events("0 1.0", "5 1.0"))
    (condor.work / "job.sub").write_text("queue\n")
    assert complaint in condor.refusal(f"wait {line}")


def test_it_reads_htcondors_own_logs(condor, corpus):
    verbs = {0: "submitted", 1: "executing", 5: "completed", 9: "aborted"}
    logs = sorted((corpus / "userlog").glob("*.log"))
    assert logs
    for log in logs:
        expected = json.loads(log.with_suffix(".expected.json").read_text())
        _, out, err = condor.attempt(f"wait -wait 0 -status {log}")
        assert err == ""
        assert re.findall(r"^(\S+)\.\S+ (\w+)", out, re.MULTILINE) == [
            (f"{event['cluster']}.{event['proc']}", verbs[event["number"]])
            for event in expected
            if event["number"] in verbs
        ]
