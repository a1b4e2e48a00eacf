"""The settings of ARC and Kubernetes sites, and what each of their states means."""

import msgspec
import pytest

from glidepool.sites.arc import ArcSettings
from glidepool.sites.arc.description import describe
from glidepool.sites.arc.replies import Activity, state_of, status_of, submission_errors
from glidepool.sites.kubernetes import KubernetesSettings
from glidepool.sites.kubernetes.manifests import job_manifest, object_name
from glidepool.sites.kubernetes.status import Job, Pod, judge_job, judge_pod

BASE = {"kind": "", "url": "ce.example.org", "token_file": "token"}


@pytest.mark.parametrize(
    ("kind", "changes", "words"),
    [
        (ArcSettings, {"url": "http://ce.example.org"}, "https://HOST"),
        (ArcSettings, {"url": "ce.example.org:port"}, "https://HOST"),
        (ArcSettings, {"url": "https://me:password@ce.example.org"}, "https://HOST"),
        (ArcSettings, {"token_command": "true"}, "not both"),
        (ArcSettings, {"token_file": None}, "needs proxy"),
        (ArcSettings, {"qos": "high"}, "priority"),
        (ArcSettings, {"runtime_environments": ("ENV/X $HOME",)}, "cannot pass on as text"),
        (ArcSettings, {"gpus": 1}, "runtime_environments"),
        (ArcSettings, {"submit_options": ("--mem=4G",)}, "not xRSL"),
        (ArcSettings, {"submit_options": ("(disk=1))(&(disk=1",)}, "not xRSL"),
        (ArcSettings, {"submit_options": ('(JobName = "x")',)}, "cannot set JobName"),
        (KubernetesSettings, {"token_file": None}, "needs token_file"),
        (KubernetesSettings, {"namespace": "a/../b"}, "namespace"),
        (KubernetesSettings, {"submit_options": ("disk=ssd",)}, "in JSON"),
        (KubernetesSettings, {"submit_options": ("[]",)}, "not an object"),
        (KubernetesSettings, {"submit_options": ('{"affinity": "near"}',)}, "affinity"),
    ],
)
def test_a_bad_setting_is_explained(kind, changes, words):
    with pytest.raises(ValueError, match=words):
        kind(**BASE | changes)


@pytest.mark.parametrize("path", ["", "/", "/arex", "/arex/rest/1.0/"])
@pytest.mark.parametrize("scheme", ["", "https://"])
def test_a_ce_may_be_named_in_any_usual_way(scheme, path):
    settings = ArcSettings(**BASE | {"url": f"{scheme}ce.example.org:443{path}"})
    assert settings.rest_url == "https://ce.example.org:443/arex/rest/1.0"


def test_raw_xrsl_replaces_what_the_settings_would_ask_for():
    settings = ArcSettings(**BASE, cpus=3, memory=1000, submit_options=("(CountPerNode=1)",))
    text = describe(settings, "gp-1", 10).lower()
    assert '(memory="334")' in text and text.count("countpernode") == 1


@pytest.mark.parametrize(
    ("states", "unstarted", "started"),
    [
        ("ACCEPTING ACCEPTED PREPARING PREPARED SUBMITTING QUEUING None", "queued", "queued"),
        ("RUNNING EXITINGLRMS EXECUTED FINISHING", "running", "running"),
        ("HELD OTHER NOVEL", "stuck", "running"),
        ("KILLING", "queued", "running"),
        ("FINISHED FAILED KILLED WIPED", "ended", "ended"),
    ],
)
def test_arc_states(states, unstarted, started):
    for state in states.split():
        assert status_of("a", state, Activity()) == ("a", unstarted, state, "")
        assert status_of("a", state, Activity(execution_node="n1")) == ("a", started, state, "n1")


@pytest.mark.parametrize(("error", "phase"), [("Node fail", "lost"), ("Preempted", "preempted")])
def test_arc_failures_that_are_not_the_pilots(error, phase):
    assert status_of("a", "FAILED", Activity(error=f"LRMS error: (-1) {error}")).phase == phase


@pytest.mark.parametrize(
    ("listed", "published", "state"),
    [
        ("FINISHED", "RUNNING", "FINISHED"),
        ("RUNNING", "QUEUING", "QUEUING"),
        ("RUNNING", "PREPARING", "QUEUING"),
        (None, "RUNNING", "RUNNING"),
    ],
)
def test_arcs_two_accounts_of_a_job_are_combined(listed, published, state):
    assert state_of(Activity(state=["bes:Running", f"arcrest:{published}"]), listed) == state


def test_sbatchs_words_are_found_in_arcs_record():
    record = (
        'echo "ERROR: part of the script"\n------\n\nOutput is:\n'
        "sbatch: error: Memory specification can not be satisfied\n----- exiting -----\n"
    )
    assert submission_errors(record) == ["sbatch: error: Memory specification can not be satisfied"]


def test_null_removes_a_default_from_a_pod_but_nothing_removes_our_labels():
    option = '{"securityContext": {"runAsUser": null}, "metadata": {"labels": {"a": 1, "b": "2"}}}'
    settings = KubernetesSettings(**BASE, submit_options=(option,))
    pod = job_manifest(settings, "gp-1", {"a": "ours"}, ())["spec"]["template"]
    assert pod["metadata"] == {"labels": {"a": "ours", "b": "2"}}
    assert "runAsUser" not in pod["spec"]["securityContext"]


def test_names_that_differ_only_in_case_or_far_along_stay_apart():
    names = {object_name(text) for text in ("gp-a", "gp-A", "x" * 70 + "1", "x" * 70 + "2")}
    assert len(names) == 4 and max(map(len, names)) <= 63


def state(**how):
    return {"containerStatuses": [{"name": "pilot", "state": how}]}


def having(name, reason=""):
    return {"conditions": [{"type": name, "status": "True", "reason": reason}]}


def parse(shape, spec, status):
    parts = {"metadata": {"name": "gp-1", "uid": "u"}, "spec": spec, "status": status}
    return msgspec.json.decode(msgspec.json.encode(parts), type=shape)


KILLED = state(terminated={"exitCode": 137, "reason": "OOMKilled"})
PREEMPTED = having("DisruptionTarget", "PreemptionByScheduler")


@pytest.mark.parametrize(
    ("phase", "status", "verdict", "words"),
    [
        ("Pending", {}, "queued", "Pending"),
        ("Pending", state(waiting={"reason": "ContainerCreating"}), "running", "Creating"),
        ("Pending", state(waiting={"reason": "InvalidImageName"}), "stuck", "InvalidImageName"),
        ("Pending", state(waiting={"reason": "CreateContainerError"}), "stuck", "ContainerError"),
        ("Running", PREEMPTED, "running", "Preemption"),
        ("Running", KILLED, "ended", "OOMKilled; exit code 137"),
        ("Failed", KILLED | PREEMPTED, "preempted", "Preemption"),
        ("Failed", {"reason": "Evicted", "message": "low on memory"}, "preempted", "low on"),
        ("Failed", KILLED | {"reason": "DeadlineExceeded"}, "ended", "DeadlineExceeded"),
        ("Failed", {"reason": "OutOfcpu"}, "ended", "OutOfcpu"),
        ("Failed", having("DisruptionTarget", "DeletionByPodGC"), "lost", "PodGC"),
        ("Succeeded", {}, "ended", "Succeeded"),
        ("Unknown", {}, "lost", "out of touch"),
        ("Novel", {}, "stuck", "Novel"),
    ],
)
def test_pod_states(phase, status, verdict, words):
    judged, reason = judge_pod(parse(Pod, {"nodeName": "n1"}, status | {"phase": phase}))
    assert judged == verdict and words in reason


@pytest.mark.parametrize(
    ("spec", "status", "verdict"),
    [
        ({}, {}, "queued"),
        ({"suspend": True}, {"startTime": "then"}, "queued"),
        ({}, {"startTime": "then"}, "stuck"),
        ({}, having("Complete"), "ended"),
        ({}, having("Failed", "BackoffLimitExceeded"), "ended"),
        ({}, having("FailureTarget", "PodFailurePolicy"), "preempted"),
    ],
)
def test_states_of_a_job_with_no_pod(spec, status, verdict):
    assert judge_job(parse(Job, spec, status))[0] == verdict
