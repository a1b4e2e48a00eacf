"""The HTCondor adapter with stand-ins for the commands: faults, rare states and bad settings."""

import asyncio
import json
import os

import pytest

from glidepool.cli.condor.install import write_shims
from glidepool.model.batch import PilotJob
from glidepool.sites.adapter import Context, Refused, SiteError
from glidepool.sites.htcondor import ADAPTER, HTCondorSettings

JOBS = [PilotJob(7, b"true"), PilotJob(9, b"true")]
EMPTY = 'case "$*" in *-totals) echo "Total for query: 0 jobs; 0 completed" ;; esac'


def listing(*changes):
    base = {"GlidepoolPilot": 7, "ClusterId": 40, "ProcId": 0, "JobStatus": 1}
    return f"cat <<'END'\n{json.dumps([base | change for change in changes])}\nEND"


@pytest.fixture
def site(tmp_path):
    """Makes an adapter, given settings and the shell code of each `condor_NAME`."""
    (tmp_path / "bin").mkdir()

    def site(settings=None, **commands):
        for name, body in commands.items():
            (tmp_path / f"bin/condor_{name}").write_text(f"#!/bin/sh\n{body}\n")
            (tmp_path / f"bin/condor_{name}").chmod(0o755)
        places = {"bin_dir": str(tmp_path / "bin"), "spool_dir": str(tmp_path / "spool")}
        settings = HTCondorSettings(kind="htcondor", **places | (settings or {}))
        return ADAPTER(settings, Context("test", "gp-test", str(tmp_path)))

    return site


def survey(adapter, known=None):
    return asyncio.run(adapter.survey(known or {}))


SPOOLING = {"JobStatus": 5, "HoldReasonCode": 16, "EnteredCurrentStatus": 1000}
ROUTED = {"RoutedToJobId": "88.0", "Managed": "External"}


@pytest.mark.parametrize(
    ("ad", "phase", "reason"),
    [
        ({}, "queued", "not yet matched or routed"),
        ({"LastRejMatchReason": "group quota exceeded "}, "queued", "group quota exceeded"),
        (ROUTED, "queued", "routed to the site's batch system as job 88.0"),
        ({"NumJobStarts": 1}, "preempted", "evicted"),
        ({"NumJobStarts": 1, "VacateReason": "Draining"}, "preempted", "Draining"),
        ({"JobStatus": 2, "JobDisconnectedDate": None}, "running", ""),
        ({"JobStatus": 2, "JobDisconnectedDate": 1000}, "lost", "the schedd has lost contact"),
        ({"JobStatus": 3, "RemoveReason": "by admin"} | ROUTED, "ended", "removed by admin"),
        ({"JobStatus": 3, "NumJobStarts": 1} | ROUTED, "running", "being removed"),
        ({"JobStatus": 4, "ExitBySignal": True, "ExitSignal": 9}, "ended", "killed by signal 9"),
        ({"JobStatus": 4, "ExitCode": 0}, "ended", "exit code 0"),
        ({"JobStatus": 5, "HoldReason": "no\nroutes"}, "stuck", "held: no\nroutes"),
        (SPOOLING | {"ServerTime": 1010}, "queued", "spooling its files"),
        (SPOOLING | {"ServerTime": 2000}, "stuck", "held: its submission was cut off"),
        ({"JobStatus": 6}, "running", "transferring output"),
        ({"JobStatus": 7}, "running", "suspended"),
        ({"JobStatus": 8, "ExitCode": 1}, "ended", "exit code 1"),
        ({"JobStatus": 9}, "queued", "blocked"),
        ({"JobStatus": 10}, "queued", "preparing"),
        ({"JobStatus": 11}, "stuck", "JobStatus 11"),
        ({"JobStatus": 11, "NumJobStarts": 1}, "running", "JobStatus 11"),
    ],
)
def test_every_state_is_mapped(site, ad, phase, reason):
    status = survey(site(q=listing(ad)))[7]
    assert (status.batch_id, status.phase) == ("40.0", phase)
    assert status.reason.startswith(reason)


def test_of_two_jobs_for_one_pilot_the_known_one_is_reported(site):
    adapter = site(q=listing({}, {"ClusterId": 41}, {"ClusterId": 42}))
    assert survey(adapter, {7: "41.0"})[7].batch_id == "41.0"


def test_the_queue_is_empty_only_when_the_schedd_counts_no_jobs(site):
    assert survey(site(q=EMPTY)) == {}


@pytest.mark.parametrize(
    "condor_q",
    [
        "exit 0",
        "exit 1",
        "echo '-- Failed to fetch ads' >&2",
        "echo Welcome",
        """echo '[{"GlidepoolPilot": 7, "ClusterId": 40,'""",
        f"{listing({})}\nexit 1",
        listing({"JobStatus": None}),
        f"{EMPTY}; exit 1",
        EMPTY.replace(": 0 jobs", ": 10 jobs"),
        "kill -9 $$",
        "sleep 60",
    ],
)
def test_a_failed_condor_q_is_not_an_empty_queue(site, condor_q):
    with pytest.raises(SiteError, match=r"condor_q|command_timeout"):
        survey(site({"command_timeout": 1} if "sleep" in condor_q else {}, q=condor_q))


def test_one_cluster_holds_all_the_pilots_of_a_call(site):
    adapter = site(submit="echo 'Welcome to the access point'; echo '40.0 - 40.1'")
    assert asyncio.run(adapter.submit(JOBS)) == {7: "40.0", 9: "40.1"}


@pytest.mark.parametrize(
    ("condor_submit", "condor_q"),
    [
        ("echo '40.0 - 40.1'; echo 'Failed to spool job files' >&2; exit 1", EMPTY),
        ("echo 'Failed to commit' >&2; exit 1", listing({})),
        ("echo 'Failed to commit' >&2; exit 1", "exit 1"),
        ("echo '40.0 - 40.0'", EMPTY),
        ("exit 0", EMPTY),
    ],
)
def test_a_submission_that_may_have_arrived_is_not_called_refused(site, condor_submit, condor_q):
    with pytest.raises(SiteError):
        asyncio.run(site(submit=condor_submit, q=condor_q).submit(JOBS))


def test_a_failed_submission_that_is_not_in_the_queue_was_refused(site):
    adapter = site(submit="echo 'ERROR: over quota' >&2; exit 1", q=EMPTY)
    assert asyncio.run(adapter.submit(JOBS)) == dict.fromkeys([7, 9], Refused("ERROR: over quota"))


def test_a_removal_that_is_denied_is_an_error(site):
    adapter = site(rm='echo "Couldn\'t find/remove all jobs" >&2; exit 1', q=listing({}))
    with pytest.raises(SiteError, match="condor_rm failed: Couldn't find/remove"):
        asyncio.run(adapter.cancel({7: "40.0"}))


def test_a_node_that_does_not_answer_does_not_stop_a_removal(site, tmp_path):
    commands = {"q": "echo 40.0 7", "tail": "exec sleep 60", "rm": f"touch {tmp_path}/removed"}
    asyncio.run(site({"command_timeout": 4}, **commands).cancel({7: "40.0"}))
    assert (tmp_path / "removed").exists()


def test_our_own_shims_are_never_taken_for_htcondor(site, tmp_path):
    write_shims(tmp_path / "shims")
    path = f"PATH={tmp_path}/shims:{tmp_path}/bin:$PATH"
    assert survey(site({"bin_dir": None, "submit_setup": path}, q=listing({}))).keys() == {7}

    adapter = site({"bin_dir": str(tmp_path / "shims")})
    with pytest.raises(SiteError, match=r"shims/condor_q is Glidepool's own\. Set bin_dir"):
        survey(adapter)
    assert isinstance(asyncio.run(adapter.submit(JOBS))[7], Refused)


def test_a_token_that_is_rejected_is_asked_for_again(site, tmp_path):
    command = f"echo >>{tmp_path}/asked; echo token-$(wc -l <{tmp_path}/asked)"
    check = 'grep -q token-2 "$_CONDOR_SCITOKENS_FILE" || { echo AUTHENTICATE:1004 >&2; exit 1; }'
    adapter = site({"schedd": "ce", "token_command": command}, q=f"{check}\n{EMPTY}")
    with pytest.raises(SiteError, match="AUTHENTICATE:1004"):
        survey(adapter)
    assert survey(adapter) == {}


def test_a_token_left_by_a_call_that_was_killed_is_cleared_away(site, tmp_path):
    left = tmp_path / "spool/gp-test/keys-0"
    left.mkdir(parents=True)
    os.utime(left, (0, 0))
    survey(site({"token_command": "echo token"}, q=EMPTY))
    assert list(left.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"schedd": "ce.example.org ce.example.org:9619"}, "schedd must be one name"),
        ({"schedd": "ce", "collector": "https://ce:9619"}, "collector must be one name"),
        ({"schedd": "-all"}, "schedd must be one name"),
        ({"collector": "ce:9619"}, "collector needs schedd"),
        ({"token_file": "/token", "token_command": "true"}, "not both"),
        ({"account": "a $(b)"}, "account must be an accounting group"),
        ({"submit_options": ("queue 2",)}, "must be a whole line"),
        ({"submit_options": ("-spool",)}, "must be a whole line"),
        ({"submit_options": ("rank = 1 \\",)}, "must be a whole line"),
        ({"submit_options": ("Output = mine",)}, "cannot set Output"),
        ({"submit_options": ("+Requirements = true",)}, r"cannot set \+Requirements"),
    ],
)
def test_bad_settings_are_explained(site, settings, message):
    with pytest.raises(ValueError, match=message):
        site(settings)
