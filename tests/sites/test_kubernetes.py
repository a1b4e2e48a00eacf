"""The Kubernetes adapter against a real API server and controllers, in a least-privilege role."""

import json
from contextlib import contextmanager
from unittest.mock import patch

import pytest
from sites.conformance import WAITING, Conformance, Site
from sites.kubelet import MISSING_IMAGE, NODE, PODS, SECRETS, Cluster, Kubelet, conditions
from sites.real import free_ports, running_site

from glidepool.model.batch import PilotJob
from glidepool.sites.adapter import Refused, SiteError
from glidepool.sites.kubernetes import Kubernetes

pytestmark = pytest.mark.sites

JOBS = "/apis/batch/v1/namespaces/pilots/jobs"
NAMESPACE = "/api/v1/namespaces/pilots"


def options(*overrides):
    return {"submit_options": tuple(map(json.dumps, overrides))}


class KubernetesSite(Site):
    adapter_type = Kubernetes
    keeps_logs_of_cancelled = False

    def __init__(self, kubelet):
        self.kubelet, self.api, self.tick = kubelet, kubelet.api, kubelet.tick
        self.directories = (self.api.directory,)
        self.settings = {
            "kind": "kubernetes",
            "url": self.api.env["K8S_SITE_URL"],
            "namespace": self.api.env["K8S_SITE_NAMESPACE"],
            "token_file": self.api.env["K8S_SITE_TOKEN_FILE"],
            "ca_file": self.api.env["K8S_SITE_CA"],
        }

    def queued(self):
        return options({"nodeSelector": {"disk": "ssd"}})

    def refused(self):
        return options({"nodeSelectr": {}}), "nodeSelectr"

    def stuck(self):
        return {"image": MISSING_IMAGE}, "ImagePullBackOff"

    def unreachable(self):
        return {"url": f"127.0.0.1:{free_ports(1)}"}

    def awkward(self, text):
        return {"image": text} | options({"metadata": {"annotations": {"note": text}}})

    def listing(self):
        return json.dumps([self.api("GET", path) for path in (JOBS, PODS, f"{NAMESPACE}/events")])

    def leftovers(self, prefix):
        items = (item for path in (JOBS, PODS, SECRETS) for item in self.api("GET", path)["items"])
        return [name for item in items if prefix.lower() in (name := item["metadata"]["name"])]

    def pod_of(self, driver, pilot=1):
        path = f"{PODS}?labelSelector=job-name={driver.known[pilot]}"
        [pod] = driver.until(lambda: self.api("GET", path)["items"], bool)
        return pod

    @contextmanager
    def having(self, path, name, **fields):
        self.api("POST", path, {"metadata": {"name": name}, **fields})
        try:
            yield
        finally:
            self.api("DELETE", f"{path}/{name}")


@pytest.fixture(scope="module")
def site():
    with running_site("k8s") as env, Kubelet(Cluster(env)).running() as kubelet:
        strictest = {"pod-security.kubernetes.io/enforce": "restricted"}
        kubelet.api("PATCH", NAMESPACE, {"metadata": {"labels": strictest}})
        yield KubernetesSite(kubelet)


def started(driver):
    driver.submit(WAITING)
    driver.until(driver.survey, lambda seen: seen[1].phase == "running")
    driver.until(driver.logs, lambda logs: "waiting" in logs.get(1, ""))
    return driver.site.pod_of(driver)["metadata"]["name"]


class TestKubernetes(Conformance):
    def test_the_pod_has_the_pilots_shape_and_the_owners_options(self, site, drive):
        toleration = {"key": "gpu", "operator": "Exists"}
        zones = [{"matchExpressions": [{"key": zone, "operator": "Exists"}]} for zone in "ab"]
        required = "requiredDuringSchedulingIgnoredDuringExecution"
        changes = {"cpus": 4, "memory": 1000, "disk": 500, "gpus": 2, "walltime": 600}
        changes |= {"account": "factory", "qos": "low"} | options(
            {"nodeSelector": {"disk": "ssd"}, "tolerations": [toleration]},
            {"affinity": {"nodeAffinity": {required: {"nodeSelectorTerms": zones}}}},
            {"containers": [{"name": "pilot", "env": [{"name": "A", "value": "b"}]}]},
        )
        with site.having("/apis/scheduling.k8s.io/v1/priorityclasses", "low", value=-5):
            driver = drive(changes)
            driver.known |= driver.run(driver.adapter.submit([PilotJob(1, b"true", ("n8", "n9"))]))
            spec = site.pod_of(driver)["spec"]

        [container] = spec["containers"]
        shape = {"cpu": "4", "memory": "1000Mi", "ephemeral-storage": "500Mi"}
        shape["nvidia.com/gpu"] = "2"
        assert container["resources"] == {"requests": shape, "limits": shape}
        assert [variable["name"] for variable in container["env"]] == ["HOME", "TMPDIR", "A"]
        assert [volume["name"] for volume in spec["volumes"]] == ["glidepool", "scratch"]
        assert (spec["serviceAccountName"], spec["priority"]) == ("factory", -5)
        assert spec["activeDeadlineSeconds"] == 600 and toleration in spec["tolerations"]
        terms = spec["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"]
        assert [[f["values"] for f in t["matchFields"]] for t in terms] == [[["n8"], ["n9"]]] * 2
        assert driver.survey()[1][1:3] == ("queued", "Unschedulable: 0/1 nodes are available")

    def test_cancelling_sends_sigterm_keeps_the_log_and_leaves_nothing(self, site, drive):
        driver = drive()
        pod = started(driver)
        assert driver.survey()[1].node == NODE
        driver.cancel(driver.known)
        driver.until(driver.survey, lambda seen: not seen)
        assert b"got SIGTERM" in site.kubelet.log(pod)
        assert "waiting" in driver.logs()[1]
        driver.until(lambda: site.leftovers(driver.adapter.context.prefix), lambda left: not left)

    def test_a_job_that_cannot_create_its_pod_says_why(self, drive):
        driver = drive({"account": "absent"})
        driver.submit("true", "true")
        assert 'serviceaccount "absent" not found' in driver.wait("stuck")[2].reason

    def test_an_evicted_pilot_is_preempted_and_not_started_again(self, site, drive):
        driver = drive()
        driver.submit("echo waiting; exec sleep 300")
        driver.wait("running")
        pod = site.pod_of(driver)["metadata"]["name"]
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}}
        site.api("POST", f"{PODS}/{pod}/eviction", eviction)
        assert "EvictionByEvictionAPI" in driver.wait("preempted")[1].reason

        # The Job remembers, once the Pod has gone.
        status = driver.until(driver.survey, lambda seen: not seen[1].node)[1]
        assert status.phase == "preempted" and "DisruptionTarget" in status.reason

    def test_a_pilot_on_a_silent_node_is_lost(self, site, drive):
        driver = drive()
        site.kubelet.add_node("flaky")
        with patch.object(site.kubelet, "node", "flaky"):
            started(driver)
        with patch.object(site.kubelet, "silent", True):
            last_report = {"status": {"conditions": conditions(Ready=True)}}
            site.api("PATCH", "/api/v1/nodes/flaky/status", last_report)
            assert driver.wait("lost")[1].node == "flaky"
            driver.cancel(driver.known)
            assert driver.survey()[1].phase == "lost"

    def test_a_job_left_without_its_secret_is_stuck(self, drive):
        real = Kubernetes._create

        async def cut_off(self, path, manifest):
            if manifest["kind"] == "Secret":
                raise SiteError("the network failed")
            return await real(self, path, manifest)

        first = drive()
        with patch.object(Kubernetes, "_create", cut_off):
            first.submit("true")
        assert "the network failed" in first.wait("stuck")[1].reason
        assert "script is missing" in drive().survey()[1].reason

    def test_a_refused_secret_takes_its_job_with_it(self, site, drive):
        driver = drive()
        [result] = driver.offer("#" * 1_100_000).values()
        assert isinstance(result, Refused) and "Too long" in result.reason
        driver.until(driver.survey, lambda seen: not seen)

    def test_what_a_careless_delete_orphans_is_removed(self, site, drive):
        driver = drive()
        started(driver)
        site.api("DELETE", f"{JOBS}/{driver.known[1]}?propagationPolicy=Orphan")
        driver.until(lambda: site.api("GET", f"{JOBS}/{driver.known[1]}"), lambda job: not job)
        assert driver.survey()[1].phase == "running"
        driver.clear_up()
        driver.until(driver.survey, lambda seen: not seen)
        assert not site.leftovers(driver.adapter.context.prefix)

    def test_lists_are_paged_and_any_site_name_will_do(self, site, drive):
        driver = drive(site.queued(), suffix="-Upper" * 12)
        ids = driver.submit(*["true"] * 5)
        with patch("glidepool.sites.kubernetes.adapter.PAGE_SIZE", 2):
            assert {pilot: seen.batch_id for pilot, seen in driver.wait("queued").items()} == ids

    def test_a_wrong_token_or_namespace_does_not_look_empty(self, drive):
        stranger = drive({"token_file": None, "token_command": "echo wrong"}, clear_up=False)
        with pytest.raises(SiteError, match="does not accept the token that token_command"):
            stranger.survey()
        with pytest.raises(SiteError, match=r"cannot list .* namespace \"other\""):
            drive({"namespace": "other"}, clear_up=False).survey()
