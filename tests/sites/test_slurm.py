"""States and faults that a real Slurm does not give on demand."""

import pytest

from glidepool.model.batch import BatchStatus, PilotJob
from glidepool.sites.adapter import Refused, SiteError
from glidepool.sites.slurm import Slurm, SlurmSettings

JOBS = [PilotJob(pilot, b"true") for pilot in (1, 2, 3)]


def survey(stand_ins, listing):
    stand_ins.prints("squeue", listing)
    return stand_ins.call(Slurm, "survey", {})


@pytest.mark.parametrize(
    ("phase", "reasons"),
    [
        (
            "stuck",
            "PartitionConfig;PartitionNodeLimit;JobHeldAdmin;InvalidQOS;AccountNotAllowed;"
            "QOSMaxWallDurationPerJobLimit;AssocMaxMemPerNode;QOSMinGRES;MaxMemPerLimit;"
            "launch failed requeued held;user_env_retrieval_failed_requeued_held",
        ),
        (
            "queued",
            "Priority;Resources;QOSMaxJobsPerUserLimit;QOSMaxNodePerUserLimit;AssocGrpCpuLimit;"
            "AssocMaxJobsLimit;MaxCpuPerAccount;PartitionDown;ReqNodeNotAvail, Reserved for "
            "maintenance;SomethingNew",
        ),
    ],
)
def test_why_a_job_is_pending(stand_ins, phase, reasons):
    reasons = dict(enumerate(reasons.split(";")))
    listing = "".join(f"7|PENDING|0||gp-{n}|{reason}|.\n" for n, reason in reasons.items())
    expected = {n: BatchStatus("7", phase, reason) for n, reason in reasons.items()}
    assert survey(stand_ins, listing) == expected


@pytest.mark.parametrize(
    ("fields", "phase", "reason"),
    [
        ("COMPLETING|0|n1|gp-1|None", "running", "COMPLETING"),
        ("CONFIGURING|0|n1|gp-1|None", "queued", "CONFIGURING"),
        ("PREEMPTED|15|n1|gp-1|None", "preempted", "PREEMPTED (signal 15)"),
        ("NODE_FAIL|4294967294|n1|gp-1|NodeDown", "lost", "NODE_FAIL (NodeDown)"),
        ("TIMEOUT|0|n1|gp-1|TimeLimit", "ended", "TIMEOUT (TimeLimit)"),
        ("REQUEUE_HOLD|0||gp-1|None", "stuck", "REQUEUE_HOLD"),
        ("NOVEL|0||gp-1|None", "stuck", "NOVEL"),
        ("NOVEL|0|n1|gp-1|None", "running", "NOVEL"),
    ],
)
def test_states(stand_ins, fields, phase, reason):
    assert survey(stand_ins, f"CLUSTER: east\n7|{fields}|.\n")[1][1:3] == (phase, reason)


def test_an_ended_job_does_not_hide_a_live_one_of_its_name(stand_ins):
    listing = "8|RUNNING|0|n1|gp-1|None|.\n7|FAILED|1||gp-1|BadConstraints|.\n"
    assert survey(stand_ins, listing) == {1: BatchStatus("8", "running", "", "n1")}


@pytest.mark.parametrize("listing", ["Please use less squeue\n", "7|RUNNING|0|n1|gp", "7|x|.\n"])
def test_garbage_is_not_an_empty_queue(stand_ins, listing):
    with pytest.raises(SiteError, match="cannot understand"):
        survey(stand_ins, listing)


@pytest.mark.parametrize(
    ("message", "certain"),
    [("Socket timed out on send/recv operation", False), ("QOSMaxSubmitJobPerUserLimit", True)],
)
def test_submission_stops_at_a_failure_and_claims_only_what_it_knows(stand_ins, message, certain):
    stand_ins.add(
        "sbatch",
        f"case $* in *gp-1*) echo 'Balance: 5 hours'; echo '41;east' ;; "
        f"*) echo {message} >&2; exit 1 ;; esac",
    )
    expected = {1: "41", 3: Refused(message)} | ({2: Refused(message)} if certain else {})
    assert stand_ins.call(Slurm, "submit", JOBS) == expected
    assert "3.job" not in stand_ins.arguments("sbatch")


@pytest.mark.parametrize("script", ["echo Submitted, probably", "kill -KILL $$"])
def test_an_unclear_reply_is_not_a_refusal(stand_ins, script):
    stand_ins.add("sbatch", script)
    with pytest.raises(SiteError):
        stand_ins.call(Slurm, "submit", JOBS[:1])


def test_the_owners_way_of_asking_replaces_ours(stand_ins):
    def asked(**settings):
        stand_ins.prints("sbatch", "41\n")
        stand_ins.call(Slurm, "submit", JOBS[:1], gpus=2, **settings)
        arguments = set(stand_ins.arguments("sbatch"))
        (stand_ins.directory / "sbatch.arguments").unlink()
        return arguments

    ours = {"--gres=gpu:2", "--mem=2000M", "--signal=B:TERM@120"}
    assert ours <= asked()
    theirs = asked(walltime=120, submit_options=("--gpus=a100:2 --mem-per-gpu=1G", "-C 'a&b'"))
    assert not ours & theirs and {"--gpus=a100:2", "-C", "a&b"} <= theirs


@pytest.mark.parametrize("option", ["--job-name=x", "-J x", "--array 1-3", "-Meast", "-C 'a"])
def test_options_that_would_lose_pilots_are_refused(option):
    with pytest.raises(ValueError, match="submit_options"):
        SlurmSettings(kind="slurm", submit_options=(option,))


def test_so_is_a_spool_that_would_lose_logs():
    with pytest.raises(ValueError, match="backslash"):
        SlurmSettings(kind="slurm", spool_dir="/scratch/my\\ lab")


def test_advice_for_a_shape_names_its_table(stand_ins):
    stand_ins.add("sbatch", "echo 'invalid partition specified: gpu' >&2; exit 1")
    stand_ins.prints("sinfo", "main\n")
    answers = stand_ins.call(Slurm, "submit", JOBS[:1], site="campus/gpu")
    assert "Set sites.campus.shapes.gpu.partition to one of: main." in str(answers)
