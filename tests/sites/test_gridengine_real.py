"""Against a real Grid Engine, from this host and over ssh. Needs root."""

import shlex
from contextlib import contextmanager

import pytest
from sites.conformance import WAITING, Conformance, Driving
from sites.real import running_site
from sites.shells import SpoolingSite

from glidepool.model.batch import PilotJob
from glidepool.sites.gridengine import GridEngine

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]


@pytest.fixture(scope="module")
def cell():
    with running_site("sge") as env:
        yield env


@pytest.fixture(scope="module")
def login(cell):
    with running_site("ssh", cell) as env:
        yield env


class GridEngineSite(SpoolingSite):
    adapter_type = GridEngine

    def __init__(self, env, login=None):
        super().__init__("gridengine", env, login, f". {env['SITE_DIR']}/env")

    @contextmanager
    def queued(self):
        self.command("qmod -d main")
        try:
            yield {}
        finally:
            self.command("qmod -e main")

    def refused(self):
        return {"partition": "mian"}, "Set sites.test.partition to one of: main."

    def stuck(self):
        return {"submit_options": ("-i /no/such/input",)}, "/no/such/input"

    def unreachable(self):
        # Nothing else is in the cell's network namespace.
        setup = self.settings.get("submit_setup", "")
        return {"submit_setup": f"{setup}\nexport SGE_QMASTER_PORT=6000"}

    def awkward(self, text):
        return {
            "spool_dir": f"{self.work}/{text}",
            "submit_options": (shlex.join(["-v", f"A={text}"]),),
        }

    def listing(self):
        return self.command("qstat -j *")


class TestGridEngine(Conformance):
    @pytest.fixture
    def site(self, cell):
        return GridEngineSite(cell)


class TestGridEngineOverSsh(Conformance):
    @pytest.fixture
    def site(self, cell, login):
        return GridEngineSite(cell, login)


class TestWhatGridEngineIsAskedFor(Driving):
    site = TestGridEngineOverSsh.site

    def test_slots_share_the_memory(self, drive):
        driver = drive({"cpus": 4, "memory": 2000, "account": "lab"})
        driver.submit('echo "$NSLOTS $PE $SGE_ACCOUNT $(ulimit -v)"; exit 99')
        driver.wait("ended")
        assert driver.logs()[1].split() == ["4", "smp", "lab", str(2000 * 1024)]

    def test_sigterm_comes_before_the_walltime(self, drive):
        driver = drive({"walltime": 9})
        driver.submit(WAITING)
        driver.wait("ended")
        assert "got SIGTERM" in driver.logs()[1]

    @pytest.mark.parametrize(
        ("changes", "avoid", "words"),
        [
            ({"cpus": 2, "parallel_environment": "mpi"}, (), "parallel_environment to one of: smp"),
            ({"cpus": 99}, (), "no suitable queues"),
            ({"gpus": 1}, (), 'unknown resource "gpu"'),
            ({"qos": "urgent"}, (), '"urgent" does not exist'),
            ({}, ("retired", "localhost"), "no suitable queues"),
        ],
    )
    def test_what_can_never_run_is_refused(self, drive, changes, avoid, words):
        driver = drive(changes)
        assert words in driver.run(driver.adapter.submit([PilotJob(1, b"", avoid)]))[1].reason
