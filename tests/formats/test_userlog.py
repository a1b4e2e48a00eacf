"""HTCondor's own reader is the judge of what we write."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from glidepool.formats.userlog import TERMINATOR, render
from glidepool.model import events
from glidepool.model.events import Exit, Record, Usage

htcondor2 = pytest.importorskip("htcondor2")

AT = 1_800_000_000.5
RESOURCES = {"Cpus": 2, "Memory": 512, "Disk": 2048, "GPUs": 1}
USAGE = Usage(60, 90.5, 30, memory_kib=3000, disk_kib=77, bytes_in=11, bytes_out=22)
TOTAL = Usage(200_000, 90_061, 61, memory_kib=3000, disk_kib=77, bytes_in=33, bytes_out=44)


def written(*happenings, procs=((3, 4),)):
    records = [Record(AT, 12, list(procs), event) for event in happenings]
    return b"".join(text for record in records for text in render(record, "10.0.0.1:9618"))


@pytest.fixture(scope="module")
def read_back(tmp_path_factory):
    path = tmp_path_factory.mktemp("userlog") / "job.log"

    def read(*happenings, **options):
        path.write_bytes(written(*happenings, **options))
        with htcondor2.JobEventLog(str(path)) as log:
            return [dict(event) for event in log.events(0)]

    return read


def test_a_range_is_one_event_for_each_job(read_back):
    found = read_back(events.Submitted("DAG Node: A"), procs=[(0, 2), (99_999, 100_001)])
    assert [(it["Cluster"], it["Proc"]) for it in found] == [
        (12, proc) for proc in (0, 1, 99_999, 100_000)
    ]
    assert {(it["MyType"], it["SubmitHost"], it["LogNotes"]) for it in found} == {
        ("SubmitEvent", "<10.0.0.1:9618>", "DAG Node: A")
    }


def test_a_start_names_the_slot_and_what_the_job_got(read_back):
    [found] = read_back(events.Executing(1, "slot1_2@node7", '/tmp/a "b"', RESOURCES))
    assert (found["ExecuteHost"], found["SlotName"]) == ("<node7>", "slot1_2@node7")
    assert dict(found["ExecuteProps"]) == {**RESOURCES, "CondorScratchDir": '/tmp/a "b"'}


def test_an_exit_carries_its_code_and_usage(read_back):
    resources = {**RESOURCES, "LicencesForSomethingWithALongName": 4}
    size, end = read_back(events.Terminated(1, Exit(code=7), USAGE, TOTAL, resources))
    assert (size["EventTypeNumber"], size["MemoryUsage"], size["ResidentSetSize"]) == (6, 3, 3000)
    expected = {
        "TerminatedNormally": True,
        "ReturnValue": 7,
        "RunRemoteUsage": "Usr 0 00:01:30, Sys 0 00:00:30",
        "TotalRemoteUsage": "Usr 1 01:01:01, Sys 0 00:01:01",
        "SentBytes": 22,
        "TotalReceivedBytes": 33,
        "CpusUsage": 2.01,
        "DiskUsage": 77,
        "MemoryUsage": 3,
        "RequestMemory": 512,
        "TimeExecuteUsage": 60,
        **resources,
    }
    assert {name: end.get(name) for name in expected} == expected


def test_a_signal_without_a_memory_sample_is_one_event(read_back):
    [end] = read_back(events.Terminated(1, Exit(signal=9), Usage(), Usage(), RESOURCES))
    assert (end["TerminatedNormally"], end["TerminatedBySignal"]) == (False, 9)
    assert "MemoryUsage" not in end


def test_a_retry_and_an_eviction_are_told_apart(read_back):
    retried, killed, evicted = read_back(
        events.Requeued(1, Exit(code=3), USAGE, "max_retries"),
        events.Requeued(2, Exit(signal=11), USAGE, "max_retries"),
        events.Evicted(3, USAGE, "Its pilot was lost."),
    )
    assert (retried["TerminatedAndRequeued"], retried["ReturnValue"]) == (True, 3)
    assert (killed["TerminatedBySignal"], killed["Reason"]) == (11, "max_retries")
    assert (evicted["EventTypeNumber"], evicted["TerminatedAndRequeued"]) == (4, False)


def test_holds_releases_and_removals_give_their_reasons(read_back):
    held, released, removed, again = read_back(
        events.Held("Größe?", 13, 2), events.Released("go"), events.Removed("no"), events.Retried()
    )
    assert [held[f"HoldReason{part}"] for part in ("", "Code", "SubCode")] == ["Größe?", 13, 2]
    assert (released["EventTypeNumber"], released["Reason"]) == (13, "go")
    assert (removed["EventTypeNumber"], removed["Reason"]) == (9, "no")
    assert again["EventTypeNumber"] == 0


def test_events_that_htcondor_lacks_write_nothing():
    matched = events.Matched(1, "slot", "site")
    quiet = matched, events.Delivering(1), events.Dismissed(), events.Edited({})
    assert written(*quiet) == b""


FORGERY = "005 (012.003.000) 2027-01-15 08:00:00 Job terminated."
PIECES = st.sampled_from(["\n", "\r", "...", " ", "\0", "\u2028", "\x1b[2J", "%s", "\\", FORGERY])


@given(st.lists(PIECES, max_size=6).map("".join))
def test_no_text_can_forge_or_hide_an_event(read_back, text):
    happenings = [
        events.Submitted(text),
        events.Executing(1, text, text, {text: 1}),
        events.Requeued(1, Exit(code=1), USAGE, text),
        events.Evicted(1, USAGE, text),
        events.Held(text, 1, 5),
        events.Released(text),
        events.Terminated(1, Exit(code=0), Usage(), Usage(), {text: 1}),
        events.Removed(text),
    ]
    found = read_back(*happenings)
    assert [it["EventTypeNumber"] for it in found] == [0, 1, 4, 4, 12, 13, 5, 9]
    assert found[4]["HoldReasonSubCode"] == 5
    log = written(*happenings)
    assert log.count(TERMINATOR) == len(happenings)
    assert sum(line[:3].isdigit() for line in log.decode().splitlines()) == len(happenings)
