"""Real pilots at real sites, sent by a real server. Needs root."""

import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from processes import eventually, kill_server
from sites.arc_ce import arc_settings, running_arc
from sites.htcondor_pool import TokenPool, running_pool
from sites.kubelet import Cluster, Kubelet
from sites.real import CHECKOUT, running_site

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]

QUICK = {"idle_exit": "3s", "poll_interval": "2s", "memory": "500MB", "walltime": "30m"}


@pytest.fixture
def work(tmp_path, monkeypatch):
    (work := tmp_path / "work").mkdir(mode=0o700)
    monkeypatch.chdir(work)
    return work


@pytest.fixture
def slurm(ssh_site):
    return {
        "kind": "slurm",
        "ssh": "site",
        "ssh_options": ["-F", ssh_site["SSH_SITE_CONFIG"]],
        **QUICK,
    }


def squeue(site, *options):
    return subprocess.check_output(["squeue", "-h", *options], env=os.environ | site, text=True)


def why(pool, job):
    return " ".join(reason["message"] for reason in pool.why(job)[0]["reasons"])


def test_500_jobs_with_files_across_slurm_htcondor_and_arc(slurm, slurm_site, work, pool_with):
    """No job ends before all three sites are running some, so all three must take part."""
    (gate := Path(slurm_site["SITE_DIR"], "gate")).unlink(missing_ok=True)
    Path("job.sh").write_text(
        f"#!/bin/sh\nuntil [ -e {gate} ]; do sleep 0.1; done\n"
        f"ls {work} >/dev/null 2>&1 && exit 9\n"
        f"ls {CHECKOUT} >/dev/null 2>&1 && exit 8\n"
        "tr a-z A-Z < in.$1 > out.$1\nid -un\n"
    )
    for number in range(500):
        Path(f"in.{number}").write_text(f"input {number}\n" * (20_000 if number % 50 == 0 else 1))
    with (
        running_pool(TokenPool) as condor,
        running_site("slurm", {"SITE_KILL_WAIT": "3"}) as behind_arc,
        running_arc(behind_arc) as arc,
    ):
        size = {"cpus": 2, "max_pilots": 2}
        pool = pool_with(
            campus=slurm | size,
            osg=condor.settings | QUICK | size,
            nordic=arc_settings(arc) | QUICK | size,
        )
        description = {"executable": "job.sh", "arguments": "$(Process)", "log": "jobs.log"}
        files = {"transfer_input_files": "in.$(Process)", "output": "who.$(Process)"}
        jobs = pool.submit(description | files, count=500)
        eventually(lambda: all(site["busy"] for site in pool.sites.list()), timeout=180)
        gate.touch()
        assert pool.wait(jobs, timeout=180).ok, pool.why(jobs)

        for number in range(500):
            assert Path(f"out.{number}").read_text() == Path(f"in.{number}").read_text().upper()
        accounts = {Path(f"who.{number}").read_text().strip() for number in range(500)}
        assert accounts == {slurm_site["SLURM_SITE_USER"], "nobody"}
        by_site = Counter({row["site"]: row["phases"]["succeeded"] for row in pool.by_site(jobs)})
        assert by_site.keys() == {"campus", "osg", "nordic"} and by_site.total() == 500

        eventually(lambda: all(p["log_fetched"] for p in pool.sites.pilots(ended=True)), 180)
        assert not any(site["totals"]["failed"] for site in pool.sites.list())
        assert squeue(slurm_site) == squeue(behind_arc) == ""
        eventually(lambda: condor.run("condor_q", "-allusers", "-af", "ClusterId") == "")
        eventually(lambda: not list(Path(arc["SITE_DIR"], "session").iterdir()))


def test_queued_pilots_are_explained_adopted_and_cancelled_by_down(
    slurm, slurm_site, work, pool_with, home
):
    pool = pool_with(campus=slurm | {"submit_options": ["--begin=now+1hour"], "max_queued": 3})
    job = pool.run(["true"], count=10)
    eventually(lambda: "BeginTime" in why(pool, job))
    before = squeue(slurm_site, "-o", "%i")
    kill_server(home)
    pool.up()
    assert sorted(pilot["batch_id"] for pilot in pool.sites.pilots()) == sorted(before.split())
    assert len(before.split()) == 3 and "max_queued = 3" in why(pool, job)
    pool.down()
    assert squeue(slurm_site) == ""


def test_a_walltime_that_the_partition_will_never_give_is_explained(slurm, work, pool_with):
    pool = pool_with(campus=slurm | {"partition": "short"})
    job = pool.run(["true"])
    eventually(lambda: "stuck in the site's queue" in why(pool, job))
    assert "Partition" in why(pool, job)

    pool_with(campus=slurm | {"partition": "short", "walltime": "4m"})
    assert pool.wait(job, timeout=120).ok


def test_a_pilot_that_slurm_cancels_returns_its_job(slurm, slurm_site, work, pool_with):
    pool = pool_with(campus=slurm)
    flag = Path(slurm_site["SLURM_SITE_WORK"], "ran")
    job = pool.run(["sh", "-c", f"[ -e {flag} ] && exit; touch {flag}; sleep 600"], env={})
    eventually(flag.exists)
    subprocess.run(
        ["scancel", pool.sites.pilots()[0]["batch_id"]], env=os.environ | slurm_site, check=True
    )
    assert pool.wait(job, timeout=120).ok and pool.job(job).attempts == 2


def test_a_job_runs_through_kubernetes(work, pool_with):
    with running_site("k8s") as env, Kubelet(Cluster(env)).running() as kubelet:
        access = {"url": "K8S_SITE_URL", "namespace": "K8S_SITE_NAMESPACE"}
        access |= {"token_file": "K8S_SITE_TOKEN_FILE", "ca_file": "K8S_SITE_CA"}
        pool = pool_with(
            cloud={"kind": "kubernetes", **QUICK, **{k: env[v] for k, v in access.items()}}
        )
        job = pool.run(["echo", "from a pod"], env={})

        def done():
            kubelet.tick()
            return pool.job(job).phase == "succeeded" and not pool.sites.pilots()

        eventually(done, timeout=120)
        assert pool.logs(job) == "from a pod\n"


def test_a_job_runs_through_grid_engine(work, pool_with, home):
    """Its cell has a network of its own, so the server runs in there too."""
    with running_site("sge") as env:
        network = re.search(r"--net=\S+", Path(env["SGE_SITE_ENTER"]).read_text())[0]
        subprocess.run(["nsenter", network, sys.executable, "-m", "glidepool", "up"], check=True)
        access = {"submit_setup": f". {env['SITE_DIR']}/env", "spool_dir": env["SGE_SITE_WORK"]}
        pool = pool_with(cell={"kind": "gridengine", **QUICK, **access})
        job = pool.run(["echo", "from the cell"], env={})
        assert pool.wait(job, timeout=120).ok and pool.logs(job) == "from the cell\n"
        eventually(lambda: not pool.sites.pilots())
        pool.down()
