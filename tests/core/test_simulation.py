from pathlib import Path

import pytest


@pytest.mark.parametrize("policy", ["ours", "glideinwms"])
def test_a_small_grid_finishes_every_job_within_its_limits(monkeypatch, policy):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    from simulation import glideinwms, ours, scenario

    grid = scenario.draw(1, sites=6, clusters=5, largest=100)
    tight = [site._replace(max_pilots=4, max_queued=2) for site in grid.sites]
    simulate = {"ours": ours.simulate, "glideinwms": glideinwms.simulate}[policy]
    # The world raises if a limit is exceeded, a busy pilot cancelled or a pilot left behind.
    outcome = simulate(grid._replace(sites=tight))
    work = sum(jobs.cpus * sum(jobs.runtimes) for jobs in grid.submissions)
    assert outcome.useful == pytest.approx(work)
    assert outcome == simulate(grid._replace(sites=tight))
