"""The HTCondor adapter against real pools. Needs root."""

import os
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from sites.conformance import (
    AWKWARD,
    WAITING,
    Conformance,
    Driving,
    Site,
    watching_command_lines,
)
from sites.htcondor_pool import TOOLS, CondorPool, TokenPool, running_pool

from glidepool.cli.condor.install import write_shims
from glidepool.model.batch import PilotJob
from glidepool.sites import runner
from glidepool.sites.adapter import Refused, SiteError
from glidepool.sites.htcondor import ADAPTER

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]

ROUTER = (
    "DAEMON_LIST = $(DAEMON_LIST) JOB_ROUTER",
    "JOB_ROUTER_POLLING_PERIOD = 1",
    "JOB_ROUTER_ROUTE_NAMES = Batch",
    "JOB_ROUTER_ROUTE_Batch @=end",
    "UNIVERSE vanilla",
    "REQUIREMENTS true",
    "EVALSET RequestCpus xcount",
    "EVALSET RequestMemory maxMemory",
    "DELETE PeriodicRemove",
    "@end",
    "JOB_ROUTER_TRANSFORM_Rename @=end",
    "RENAME /^AuthToken.*$/ orig_\\0",
    "@end",
    "JOB_ROUTER_PRE_ROUTE_TRANSFORM_NAMES = Rename",
    "START = TARGET.RoutedFromJobId =!= undefined",
)
"""As behind an HTCondor-CE, only the router's copy of a job can run."""


@pytest.fixture(scope="module")
def login(start_site):
    return start_site("ssh")


@pytest.fixture(scope="module")
def campus(login):
    with running_pool(CondorPool, user=login["SSH_SITE_USER"]) as pool:
        yield pool


@pytest.fixture(scope="module")
def grid():
    with running_pool(TokenPool) as pool:
        yield pool


@pytest.fixture(scope="module")
def liberal_grid():
    with running_pool(TokenPool, TokenPool.OTHER_CREDENTIALS) as pool:
        yield pool


@contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def over_ssh(login):
    return {"ssh": "site", "ssh_options": ("-F", login["SSH_SITE_CONFIG"])}


class CondorSite(Site):
    adapter_type = ADAPTER
    keeps_logs_of_cancelled = False
    """Only what came before the signal: see `check_cancelling`."""

    def __init__(self, pool, **settings):
        self.pool, self.spool = pool, pool.new_directory()
        self.spool.chmod(0o755)
        self.directories = [self.spool, pool.directory / "pool/state"]
        self.settings = {"kind": "htcondor", "memory": 64, "spool_dir": str(self.spool)} | settings

    def queued(self):
        return {"submit_options": ("requirements = false",)}

    def refused(self):
        return {"submit_options": ("notification = perhaps",)}, "Notification must be"

    def stuck(self):
        hold = ("periodic_hold = true", 'periodic_hold_reason = "not today"')
        return {"submit_options": ("requirements = false", *hold)}, "not today"

    @contextmanager
    def unreachable(self):
        with closed_port() as address:
            if "schedd" in self.settings:
                yield {"collector": address}
            else:
                stale = self.pool.new_directory() / "address"
                stale.write_text(f"<{address}>\n")
                moved = f"export _CONDOR_SCHEDD_ADDRESS_FILE={stale} _CONDOR_SCHEDD_DAEMON_AD_FILE="
                yield {"submit_setup": f"{self.settings['submit_setup']}; {moved}"}

    def awkward(self, text):
        (self.spool / f"bin {text}").symlink_to(TOOLS)
        paths = {"spool_dir": f"{self.spool}/{text}", "bin_dir": f"{self.spool}/bin {text}"}
        if ca_dir := self.settings.get("ca_dir"):
            (self.spool / f"ca {text}").symlink_to(ca_dir)
            paths["ca_dir"] = f"{self.spool}/ca {text}"
        return {"partition": text, "qos": text} | paths

    def listing(self):
        return self.pool.run("condor_q", "-allusers", "-long")

    def attributes(self, batch_id, *names):
        return self.pool.run("condor_q", batch_id, "-af:t", *names).rstrip("\n").split("\t")

    def leftovers(self, prefix):
        ours = f'GlidepoolSite == "{prefix}"'
        jobs = self.pool.run("condor_q", "-allusers", "-constraint", ours, "-af", "ClusterId")
        return jobs.split() + list(self.spool.glob(f"{prefix}/*"))


def with_shims_first(pool):
    shims = pool.new_directory()
    write_shims(shims)
    return f"export CONDOR_CONFIG={pool.config} PATH={shims}:{TOOLS}:$PATH"


@pytest.fixture
def local_site(campus, monkeypatch):
    """A schedd takes no jobs from root, so commands start as if the server were unprivileged."""
    execute, user = runner.execute, campus.user
    become = ["setpriv", f"--reuid={user.pw_uid}", f"--regid={user.pw_gid}", "--clear-groups"]
    monkeypatch.setattr(
        runner, "execute", lambda command, *a, **k: execute([*become, *command], *a, **k)
    )
    return CondorSite(campus, submit_setup=with_shims_first(campus))


class TestLocalSchedd(Conformance):
    @pytest.fixture
    def site(self, local_site):
        return local_site


class TestOverSsh(Conformance):
    @pytest.fixture
    def site(self, campus, login):
        return CondorSite(campus, submit_setup=with_shims_first(campus), **over_ssh(login))


class TestRemoteScheddWithASciToken(Conformance):
    @pytest.fixture
    def site(self, grid):
        return CondorSite(grid, **grid.settings)


def check_cancelling(site, driver):
    said = site.spool / "said"
    ids = driver.submit(f"echo out; echo err >&2; exec >{said}; {WAITING}")
    driver.until(lambda: said.exists() and said.read_text(), bool)
    driver.cancel(ids)
    driver.wait("ended")
    assert "got SIGTERM" in said.read_text()
    assert sorted(driver.logs()[1].split()) == ["err", "out"]


class TestJobs(Driving):
    @pytest.fixture
    def site(self, local_site):
        return local_site

    def test_the_job_has_what_a_schedd_and_a_ce_read(self, site, drive):
        text = f'{AWKWARD} $$(Name) $ENV(HOME) \\" \\'
        size = {"cpus": 4, "memory": 6000, "disk": 20, "gpus": 1, "walltime": 3601}
        names = {"partition": text, "account": "group_lab", "qos": "low"}
        ids = drive(size | names | {"submit_options": ("+Extra = 7",)}).submit("true")
        expected = {
            "RequestCpus": "4",
            "RequestMemory": "6000",
            "RequestDisk": "20480",
            "RequestGPUs": "1",
            "xcount": "4",
            "maxMemory": "6000",
            "maxWallTime": "61",
            "BatchRuntime": "3601",
            "BatchQueue": text,
            "queue": text,
            "QOS": "low",
            "AcctGroup": "group_lab",
            "BatchProject": "group_lab",
            "Extra": "7",
        }
        assert site.attributes(ids[1], *expected) == list(expected.values())

    def test_a_pilot_keeps_off_the_nodes_to_avoid_and_says_why_it_waits(self, drive):
        driver = drive()
        jobs = [PilotJob(1, b"exit 3", (AWKWARD, "localhost")), PilotJob(2, b"exit 3", ("other",))]
        driver.known = dict(driver.run(driver.adapter.submit(jobs)))
        assert driver.wait("ended", [2])[2][2:] == ("exit code 3", "localhost")
        seen = driver.until(driver.survey, lambda seen: seen[1].reason == "no match found")
        assert seen[1].phase == "queued"

    def test_an_evicted_pilot_is_not_started_again(self, site, drive):
        driver = drive({"submit_options": ("requirements = Cpus > 0",)})
        ids = driver.submit(WAITING)
        driver.until(driver.logs, lambda logs: "waiting" in logs.get(1, ""))
        site.pool.run("condor_vacate_job", ids[1])
        driver.wait("preempted")
        driver.submit("true")
        driver.wait("ended", [2])  # So the negotiator has been round.
        assert driver.survey()[1].phase == "preempted"
        assert site.attributes(ids[1], "NumJobStarts") == ["1"]
        driver.forget()
        driver.until(driver.survey, lambda seen: not seen)

    def test_a_pilot_gets_sigterm_when_its_walltime_is_up(self, site, drive):
        driver = drive({"walltime": 1})
        driver.submit(f"exec >{site.spool}/said; {WAITING}")
        driver.wait("ended")
        assert "got SIGTERM" in (site.spool / "said").read_text()

    def test_a_cancelled_pilot_gets_sigterm_and_leaves_its_log(self, site, drive):
        check_cancelling(site, drive())

    def test_a_pilot_that_is_being_removed_has_not_ended_until_it_stops(self, site, drive):
        go, driver = site.spool / "go", drive()
        ids = driver.submit(f"trap '' TERM; echo deaf; until [ -e {go} ]; do sleep 0.1; done")
        driver.until(driver.logs, lambda logs: "deaf" in logs.get(1, ""))
        driver.cancel(ids)
        assert driver.survey()[1][1:3] == ("running", "being removed")
        go.touch()
        driver.wait("ended")


class TestRemoteSubmission(Driving):
    @pytest.fixture
    def site(self, grid):
        return CondorSite(grid, **grid.settings)

    def test_nothing_but_a_good_token_is_accepted(self, site, drive):
        stranger = site.pool.scitoken(aud="elsewhere")
        for changes, words in [
            ({"token_file": None}, "Failed to authenticate"),
            ({"token_file": None, "token_command": f"echo {stranger}"}, "using SCITOKENS"),
            ({"ca_dir": str(site.spool)}, "Failed to authenticate"),
            ({"ca_dir": "/absent"}, "ca_dir /absent is not a directory"),
        ]:
            driver = drive(changes, clear_up=False)
            with pytest.raises(SiteError, match=words):
                driver.survey()
            result = driver.offer("true")[1]
            assert isinstance(result, Refused) and words in result.reason

    def test_the_expiry_of_the_token_is_known(self, site, drive, tmp_path):
        expiry = int(time.time()) + 3600
        (tmp_path / "token").write_text(site.pool.scitoken(exp=expiry))
        driver = drive({"token_file": str(tmp_path / "token")})
        assert driver.run(driver.adapter.credential_expiry()) == expiry

    def test_a_missing_log_does_not_lose_the_others(self, site, drive):
        driver = drive()
        driver.submit("echo one", "echo two", "echo three")
        driver.wait("ended")
        cluster = driver.known[2].partition(".")[0]
        spool = site.pool.directory / "pool/state/spool"
        os.remove(next(spool.glob(f"{cluster}/1/*.subproc0/2.out")))
        assert driver.logs() == {1: "one\n", 3: "three\n"}

    def test_a_cancelled_pilot_gets_sigterm_and_leaves_its_log(self, site, drive):
        check_cancelling(site, drive())


class TestCredentials(Driving):
    @pytest.fixture
    def site(self, liberal_grid):
        return CondorSite(liberal_grid, **liberal_grid.settings)

    @pytest.mark.parametrize("credential", ["wlcg_token", "idtoken", "proxy"])
    def test_a_credential_crosses_ssh_unseen_and_is_not_left_there(
        self, site, drive, login, tmp_path, credential
    ):
        secret = getattr(site.pool, credential)()
        (tmp_path / "secret").write_text(secret)
        key = "proxy" if credential == "proxy" else "token_file"
        spool = Path(login["SSH_SITE_WORK"], credential)
        changes = {"token_file": None, key: str(tmp_path / "secret"), "spool_dir": str(spool)}
        driver = drive(changes | over_ssh(login))
        with watching_command_lines() as command_lines:
            driver.submit("id -un")
            driver.wait("ended")
            assert driver.logs() == {1: "nobody\n"}
        part = max(secret.split(), key=len)[-40:]
        assert not any(part.encode() in line for line in command_lines)
        assert part not in site.listing()
        assert sorted(path.name for path in spool.glob("*/*")) == ["1.err", "1.out"]

    def test_the_job_gets_the_proxy_on_request(self, site, drive, tmp_path):
        (tmp_path / "proxy").write_text(site.pool.proxy())
        # This build's schedd fails to make a delegation request, so the proxy is copied whole.
        copy = "export _CONDOR_DELEGATE_JOB_GSI_CREDENTIALS=false"
        driver = drive(
            {
                "proxy": str(tmp_path / "proxy"),
                "submit_options": ("use_x509userproxy = true",),
                "submit_setup": f"{site.settings['submit_setup']}; {copy}",
            }
        )
        driver.submit('openssl x509 -noout -subject -in "$X509_USER_PROXY"')
        driver.wait("ended")
        assert "factory" in driver.logs()[1]


class TestBehindAJobRouter(Driving):
    @pytest.fixture
    def site(self):
        with running_pool(TokenPool, *ROUTER) as pool:
            yield CondorSite(pool, **pool.settings)

    def test_routed_pilots_wait_run_leave_logs_and_go(self, site, drive):
        waiting = drive(site.queued(), suffix="x")
        waiting.submit("true")
        driver = drive({"cpus": 2})
        ids = driver.submit("grep '^Cpus =' $_CONDOR_MACHINE_AD; exit 3", WAITING)
        waiting.until(waiting.survey, lambda seen: seen[1].reason.startswith("routed to"))
        assert driver.wait("running", [2])[2].batch_id == ids[2]
        assert driver.wait("ended", [1])[1].reason == "exit code 3"
        assert driver.logs() == {1: "Cpus = 2\n"}
        driver.clear_up()
        waiting.clear_up()
        driver.until(site.listing, lambda listing: not listing.strip())
