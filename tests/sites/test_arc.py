"""The ARC adapter against a real ARC CE with Slurm behind it."""

import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import pytest
from sites.arc_ce import arc_settings, arc_site, new_key, token_issuer  # noqa: F401
from sites.conformance import WAITING, Conformance, Site
from sites.real import free_ports

from glidepool.sites.adapter import Refused, SiteError
from glidepool.sites.arc import Arc

pytestmark = pytest.mark.sites


class ArcSite(Site):
    adapter_type = Arc

    def __init__(self, env):
        self.env, self.directory = env, Path(env["SITE_DIR"])
        self.settings = arc_settings(env) | {"memory": 100, "walltime": 600}
        self.directories = (self.directory, Path(env["SLURM_CONF"]).parent)

    def run(self, *command):
        return subprocess.check_output(command, env=os.environ | self.env, text=True)

    def queued(self):
        return {"walltime": 3 * 86400}

    def refused(self):
        return {"partition": "nowhere"}, "queue nowhere"

    @contextmanager
    def stuck(self):
        with patch.object(Arc, "_upload", side_effect=SiteError("the network failed")):
            yield {}, "script never arrived: the network failed"

    def unreachable(self):
        return {"url": f"localhost:{free_ports(1)}"}

    def awkward(self, text):
        proxy = self.directory / text
        proxy.symlink_to(self.settings["proxy"])
        return {"proxy": proxy, "submit_options": ('(environment=("A" "it\'s ""(b)"""))',)}

    def listing(self):
        records = self.directory.glob("control/job.*.local")
        return "".join(map(Path.read_text, records)) + self.run("scontrol", "show", "jobs")

    def leftovers(self, prefix):
        found = ["grep", "-rls", "--include=job.*", prefix, self.directory / "control"]
        return subprocess.run(found, stdout=subprocess.PIPE, check=False).stdout.split()


@pytest.fixture(scope="module")
def site(arc_site):  # noqa: F811
    return ArcSite(arc_site)


class TestArc(Conformance):
    def test_the_batch_system_gets_the_pilots_shape(self, site, drive):
        changes = {"cpus": 4, "memory": 1000, "walltime": 3 * 86400 + 60, "qos": "80"}
        driver = drive(changes)
        driver.submit("true")
        shape = ["squeue", "-h", "-t", "PD", "-O", "NumCPUs,NumNodes,MinMemory,TimeLimit,Nice"]
        asked = driver.until(lambda: site.run(*shape).split(), bool)
        assert asked == ["4", "1", "250M", "3-00:01:00", "20"]
        seen = driver.until(driver.survey, lambda seen: seen[1].reason.startswith("QUEUING"))
        assert seen[1][1:] == ("queued", "QUEUING", "")

    def test_a_runtime_environment_gets_its_arguments_as_text(self, site, drive):
        enabled = site.directory / "control/rte/enabled"
        enabled.mkdir(parents=True, exist_ok=True)
        (enabled / "ODD").write_text('export ODD="$2|$3"\n')
        driver = drive({"runtime_environments": ("ODD a'b;(c)& <é>",)})
        driver.submit('echo "$ODD"')
        driver.wait("ended")
        assert driver.logs()[1] == "a'b;(c)&|<é>\n"

    def test_a_missing_runtime_environment_is_named(self, drive):
        driver = drive({"runtime_environments": ("APPS/NOT-HERE",)})
        driver.submit("true")
        assert "APPS/NOT-HERE" in driver.wait("ended")[1].reason

    def test_a_description_that_arc_cannot_parse_is_refused(self, drive):
        [result] = drive({"submit_options": ("(architecture==)",)}).offer("true").values()
        assert isinstance(result, Refused) and "parsing error" in result.reason

    def test_a_job_whose_reply_was_lost_is_found_stuck_and_removed(self, site, drive):
        with patch.object(Arc, "_upload"):
            drive(clear_up=False).submit("true")
        restarted = drive()
        restarted.known = {1: None}
        status = restarted.survey()[1]
        assert status.phase == "stuck" and "interrupted" in status.reason

        again = drive()
        again.known = {1: None}
        again.forget()
        again.until(lambda: site.leftovers(again.adapter.context.prefix), lambda left: not left)

    def test_a_token_is_verified_and_runs_a_pilot(self, site, drive, tmp_path):
        token_file = tmp_path / "token"
        driver = drive({"proxy": None, "token_file": token_file}, clear_up=False)
        with token_issuer(site.env) as issue:
            token_file.write_text(issue(new_key()))
            with pytest.raises(SiteError, match=f"does not accept the token in {token_file}"):
                driver.survey()

            token_file.write_text(issue())
            assert driver.run(driver.adapter.credential_expiry()) > time.time()
            driver.submit(WAITING)
            driver.until(driver.logs, lambda logs: "waiting" in logs.get(1, ""))
            driver.clear_up()
