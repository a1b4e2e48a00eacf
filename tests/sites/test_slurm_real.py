"""Against a real Slurm, from this host and over ssh. Needs root."""

import re
import shlex
from contextlib import contextmanager
from pathlib import Path

import pytest
from sites.conformance import WAITING, Conformance, Driving
from sites.shells import SpoolingSite, closed_port

from glidepool.model.batch import PilotJob
from glidepool.sites.slurm import Slurm

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]


class SlurmSite(SpoolingSite):
    adapter_type = Slurm

    def __init__(self, env, login=None):
        super().__init__("slurm", env, login, f"export SLURM_CONF={env['SLURM_CONF']}")

    def queued(self):
        return {"submit_options": ("--begin=now+1hour",)}

    def refused(self):
        return {"partition": "mian"}, "Set sites.test.partition to one of: main, short."

    def stuck(self):
        return {"partition": "short"}, "Partition"  # -Config at first, and later -TimeLimit

    @contextmanager
    def unreachable(self):
        with closed_port() as port:
            original = Path(self.env["SLURM_CONF"])
            text = re.sub(r"SlurmctldPort=\d+", f"SlurmctldPort={port}", original.read_text())
            wrong = original.with_name("unreachable.conf")
            wrong.write_text(f"{text}MessageTimeout=1\n")
            yield {"submit_setup": f"export SLURM_CONF={wrong}"}

    def awkward(self, text):
        return {"spool_dir": f"{self.work}/{text} 100%j", "account": text, "qos": text}

    def listing(self):
        return self.command("scontrol --details show jobs")


class TestSlurm(Conformance):
    @pytest.fixture
    def site(self, slurm_site):
        return SlurmSite(slurm_site)

    def test_the_servers_environment_stays_behind(self, drive, monkeypatch):
        monkeypatch.setenv("CLOUD_KEY", "secret")
        monkeypatch.setenv("SQUEUE_PARTITION", "short")
        driver = drive()
        driver.submit("env")
        assert driver.wait("ended")[1].reason == "COMPLETED"
        log = driver.logs()[1]
        assert "SLURM_JOB_ID=" in log and f"HOME={Path.home()}" in log and "CLOUD_KEY" not in log


class TestSlurmOverSsh(Conformance):
    @pytest.fixture
    def site(self, slurm_site, ssh_site):
        return SlurmSite(slurm_site, ssh_site)


class TestWhatSlurmIsAskedFor(Driving):
    site = TestSlurmOverSsh.site

    def test_the_pilots_size(self, site, drive):
        driver = drive({"cpus": 3, "memory": 1234, "walltime": 3601, "account": "lab"})
        job = site.command(f"scontrol show job {driver.submit(WAITING)[1]}").split()
        wanted = "NumCPUs=3 MinMemoryNode=1234M TimeLimit=01:01:00 Requeue=0 Account=lab"
        assert set(wanted.split()) <= set(job)

    @pytest.mark.parametrize(
        ("options", "avoid", "node"),
        [((), ("n1", "retired"), "n2"), (("-x n1",), ("retired",), "n2"), ((), ("retired",), "n1")],
    )
    def test_nodes_are_avoided(self, drive, options, avoid, node):
        driver = drive({"submit_options": options})
        driver.known = dict(driver.run(driver.adapter.submit([PilotJob(1, b"exit 3", avoid)])))
        status = driver.wait("ended")[1]
        assert (status.node, status.reason) == (node, "FAILED (NonZeroExitCode, exit status 3)")

    def test_a_held_pilot_is_stuck_until_it_is_released(self, site, drive):
        driver = drive({"submit_options": ("--hold",)})
        batch_id = driver.submit(WAITING)[1]
        assert driver.wait("stuck")[1].reason == "JobHeldUser"
        site.command(f"scontrol release {batch_id}")
        driver.wait("running")

    def test_other_jobs_of_the_account_may_have_any_name(self, site, drive):
        driver = drive()
        name = shlex.quote("odd|name\non two lines")
        submit = f"sbatch --parsable --hold --array=1-3 --job-name={name} --wrap=true"
        other = driver.run(driver.adapter.runner.run(submit)).stdout
        assert driver.survey() == {}
        site.command(f"scancel {other}")
