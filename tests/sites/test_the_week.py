"""A postdoc's week on a real Slurm, scaled down: docs/allocations.md, step by step. Needs root.

Slurm hands out GPUs that have no hardware behind them, and a stand-in describes them.
"""

import hashlib
import os
import subprocess
import threading
from datetime import datetime
from pathlib import Path

import pytest
import tomli_w
from processes import eventually
from sites.real import SOFTWARE, running_site

from glidepool import Pool

pytestmark = [pytest.mark.sites, pytest.mark.timeout(600)]

SAMPLES, SAMPLE_BYTES, BLOB_LIMIT = 40, 1 << 20, 8 << 20
NVIDIA_SMI = """#!/bin/sh
case $* in *query-gpu*)
    echo "0, GPU-aaaaaaaa-0, 0:01:00.0, 16000, Disabled, 550.1, 8.0, Stand-in"
    echo "1, GPU-bbbbbbbb-0, 0:02:00.0, 16000, Disabled, 550.1, 8.0, Stand-in"
esac
"""
ANALYSE = """#!/bin/sh
sum=$(sha256sum < "$1" | cut -d' ' -f1)
jq -nr --arg sum "$sum" '$sum'
readlink -f "$(command -v jq)" "$1"
"""
SIMULATE = """#!/bin/sh
echo "${_CONDOR_SLOT%_*}" >> steps
[ "$(sort -u steps | wc -l)" -ge 3 ] && exit 0
sleep 1
exit 85
"""


@pytest.fixture(scope="module")
def environment():
    prefix = SOFTWARE / "week-environment"
    if not (prefix / "bin/jq").exists():
        subprocess.run(
            ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "jq"], check=True
        )
    return prefix


@pytest.fixture
def cluster():
    with (
        running_site("slurm", {"SITE_GPUS": "2", "SITE_KILL_WAIT": "3"}) as slurm,
        running_site("ssh", {"SLURM_CONF": slurm["SLURM_CONF"]}) as login,
    ):
        yield login | slurm


def script(path, text):
    Path(path).write_text(text)
    Path(path).chmod(0o755)


def slurms_own_accounts(cluster):
    """Each finished pilot's core-hours."""
    for line in Path(cluster["SITE_DIR"], "log/jobcomp.txt").read_text().splitlines():
        job = dict(field.split("=", 1) for field in line.split() if "=" in field)
        start, end = (datetime.fromisoformat(job[key]) for key in ("StartTime", "EndTime"))
        yield int(job["ProcCnt"]) * (end - start).total_seconds() / 3600


def test_the_week(cluster, environment, home, tmp_path, monkeypatch):
    scratch = Path(cluster["SLURM_SITE_WORK"])
    (data := scratch / "data").mkdir()
    for sample in range(SAMPLES):
        (data / f"{sample}.dat").write_bytes(os.urandom(SAMPLE_BYTES))
    (scratch / "bin").mkdir()
    script(scratch / "bin/nvidia-smi", NVIDIA_SMI)
    (work := tmp_path / "work").mkdir()
    monkeypatch.chdir(work)
    script("analyse.sh", ANALYSE)
    script("simulate.sh", SIMULATE)

    campus = {
        "kind": "slurm",
        "ssh": "site",
        "ssh_options": ["-F", cluster["SSH_SITE_CONFIG"]],
        "memory": "1GB",
        "walltime": "5m",
        "idle_exit": "2s",
        "poll_interval": "2s",
        "setup": f"export PATH={scratch}/bin:$PATH",
        "shared_paths": [str(data), str(environment)],
        "budget": {"core_hours": 1.0, "gpu_hours": 0.2},
        "shapes": {"cpu": {"cpus": 4}, "gpu": {"cpus": 2, "gpus": 1}, "brief": {"walltime": "16s"}},
    }
    campus["shapes"]["brief"]["start"] = "TARGET.Long =?= true"

    def configure():
        pool_settings = {"advertise": "127.0.0.1", "blob_limit": BLOB_LIMIT >> 20}
        text = tomli_w.dumps({"pool": pool_settings, "sites": {"campus": campus}})
        (home / "pool.toml").write_text(text)

    home.mkdir(mode=0o700)
    configure()
    with Pool(home) as pool:
        pool.up()
        watched, stop = [], threading.Event()

        def watch():
            while not stop.wait(0.2):
                (site,) = pool.sites.list()
                stored = sum(path.stat().st_size for path in home.glob("blobs/*/*"))
                watched.append((site["core_hours"], site["gpu_hours"], stored))

        (watcher := threading.Thread(target=watch)).start()
        try:
            analysis = pool.submit(
                {
                    "executable": "analyse.sh",
                    "arguments": "$(Process).dat",
                    "transfer_input_files": f"{data}/$(Process).dat",
                    "conda_env": environment,
                    "output": "sum.$(Process)",
                },
                count=SAMPLES,
            )
            long_job = {"executable": "simulate.sh", "checkpoint_exit_code": 85, "+Long": True}
            simulation = pool.submit(long_job | {"requirements": 'GLIDEIN_Shape == "brief"'})
            assert pool.wait(analysis, timeout=180).ok, pool.why(analysis)
            assert not [pilot for pilot in pool.sites.pilots(ended=True) if pilot["gpus"]]

            training = pool.run(
                ["sh", "-c", "echo $CUDA_VISIBLE_DEVICES"], count=6, request_gpus=1, env={}
            )
            assert pool.wait(training, simulation, timeout=240).ok, pool.why(training, simulation)
            eventually(lambda: all(p["log_fetched"] for p in pool.sites.pilots(ended=True)), 120)
        finally:
            stop.set()
            watcher.join()

        for sample in range(SAMPLES):
            digest, program, source = Path(f"sum.{sample}").read_text().split()
            assert digest == hashlib.sha256((data / f"{sample}.dat").read_bytes()).hexdigest()
            assert (program, source) == (f"{environment}/bin/jq", f"{data}/{sample}.dat")
        assert (
            SAMPLES * SAMPLE_BYTES > BLOB_LIMIT
            and max(stored for *_, stored in watched) < SAMPLE_BYTES
        )
        assert all(pool.logs(job.id).startswith("GPU-") for job in pool.jobs(training))
        assert len(set(Path("steps").read_text().split())) == pool.job(simulation).attempts == 3

        for hours in (hours for *both, _ in watched for hours in both):
            assert hours["charged"] + hours["committed"] <= hours["limit"] + 1e-9
        assert max(core["committed"] for core, *_ in watched) > 0.6  # The budget was what held it.
        (site,) = pool.sites.list()
        billed = sum(slurms_own_accounts(cluster))
        assert 0 < site["core_hours"]["useful"] < billed <= 1.0
        assert site["core_hours"]["charged"] == pytest.approx(billed, rel=0.5)

        campus["budget"]["core_hours"] = site["core_hours"]["charged"]
        configure()
        pool.reconfig()
        late = pool.run(["true"], env={})
        assert any("at its budget" in reason["message"] for reason in pool.why(late)[0]["reasons"])
        assert pool.sites.list()[0]["state"] == "spent" and not pool.sites.pilots()
