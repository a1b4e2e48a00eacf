"""States and faults that a real Grid Engine does not give on demand."""

import pytest

from glidepool.model.batch import PilotJob
from glidepool.sites.adapter import SiteError
from glidepool.sites.gridengine import GridEngine


def survey(stand_ins, state, queue_state=None, details=""):
    job = (
        "<job_list><JB_job_number>7</JB_job_number><JB_name>gp-1</JB_name>"
        f"<state>{state}</state></job_list>"
    )
    queue = f"<Queue-List><name>main@n1</name><state>{queue_state}</state>{job}</Queue-List>"
    body = (
        f"<job_info>{job}</job_info>"
        if queue_state is None
        else f"<queue_info>{queue}</queue_info>"
    )
    stand_ins.add("qstat", f"[ $1 = -j ] && echo '{details}' || echo '<job_info>{body}</job_info>'")
    return stand_ins.call(GridEngine, "survey", {})[1]


@pytest.mark.parametrize(
    ("states", "queue_state", "phase"),
    [
        ("qw", None, "queued"),
        ("hqw Eqw Ehqw Rq hRwq X", None, "stuck"),
        ("r t hr Rr s S T dr dt X", "", "running"),
        ("r dr", "au", "lost"),
    ],
)
def test_states(stand_ins, states, queue_state, phase):
    for state in states.split():
        status = survey(stand_ins, state, queue_state)
        assert (status.phase, status.node) == (phase, "" if queue_state is None else "n1"), state


def test_the_schedulers_reason_is_given_where_it_keeps_one(stand_ins):
    details = "job_number:   7\nscheduling info:    main@n1 is full\n     main@n2 is full"
    assert survey(stand_ins, "qw", details=details).reason == "main@n1 is full main@n2 is full"
    details = "job_number:   7\nscheduling info:    (Collecting of it is turned off)"
    assert survey(stand_ins, "qw", details=details).reason == ""


@pytest.mark.parametrize(
    "listing", ["", "<job_info><queue_info>", "<error/>", "<job_info><job_list/></job_info>"]
)
def test_garbage_is_not_an_empty_queue(stand_ins, listing):
    stand_ins.prints("qstat", listing)
    with pytest.raises(SiteError, match="cannot understand"):
        stand_ins.call(GridEngine, "survey", {})


def test_a_lost_reply_is_not_a_refusal(stand_ins):
    stand_ins.add("qsub", "echo 'failed receiving gdi request response for mid=1' >&2; exit 1")
    with pytest.raises(SiteError, match="gdi request"):
        stand_ins.call(GridEngine, "submit", [PilotJob(1, b"true")])


def test_a_jobs_name_never_begins_with_a_digit(stand_ins):
    stand_ins.prints("qsub", "7\n")
    assert stand_ins.call(GridEngine, "submit", [PilotJob(1, b"true")], prefix="4a") == {1: "7"}
    assert "gp4a-1" in stand_ins.arguments("qsub")


def test_a_job_that_has_gone_does_not_excuse_another_failure(stand_ins):
    stand_ins.add("qdel", "echo 'job 7 does not exist'; echo 'no privileges for job 8'; exit 1")
    with pytest.raises(SiteError, match="no privileges"):
        stand_ins.call(GridEngine, "cancel", {1: "7", 2: "8"})
