"""When jobs are kept waiting to save pilot time, and when they are not."""

import pytest
from core.queues import run, site

from glidepool.core.factory.runtimes import runtime_of
from glidepool.model.state import Request


def with_a_long_job(grid, queue):
    grid.submit("max_runtime = 40000")
    run(grid, 2, queue)
    queue.start()


def sizes(queue):
    return [queue.site.launches[id].cpus for id in queue.queued]


def test_the_first_jobs_to_end_do_not_pass_for_the_usual_ones(grid):
    pilot = grid.start_pilot(cpus=10)
    cluster = grid.cluster(grid.submit(queue="queue 10").cluster)
    grid.advance(10)
    pilot.finish(seconds=10)
    grid.advance(990)
    assert runtime_of(cluster, Request(), grid.now) > 1000
    while pilot.running:
        pilot.finish(seconds=1000)
        grid.advance(1)
    assert runtime_of(cluster, Request(), grid.now) == 901


@pytest.mark.parametrize(("owner", "pilots"), [("ada", range(1, 5)), ("bo", [20])])
def test_short_jobs_take_turns_behind_their_own_users_long_job_only(sites, owner, pilots):
    grid, a = sites(a=site(cpus=1, max_queued=30))
    with_a_long_job(grid, a)
    grid.submit("max_runtime = 600", queue="queue 20", owner=owner)
    run(grid, 5, a)
    assert len(a.queued) in pilots


def test_a_job_that_is_put_off_says_so_and_a_priority_hurries_it(sites):
    grid, a = sites(a=site(cpus=1, max_queued=30))
    with_a_long_job(grid, a)
    jobs = grid.submit("max_runtime = 600", queue="queue 20")
    run(grid, 5, a)
    assert len(a.queued) < 5 and "A priority above 0 hurries it" in jobs[19].why()
    jobs.edit(JobPrio="1")
    run(grid, 5, a)
    assert len(a.queued) == 20 and "hurries" not in jobs[19].why()


def test_no_job_is_put_off_for_much_more_than_two_hours(sites):
    grid, a = sites(a=site(cpus=1, max_queued=30))
    with_a_long_job(grid, a)
    jobs = grid.submit("max_runtime = 600", queue="queue 20")
    for _ in range(245):
        grid.advance(29)
        run(grid, 1, a)
        while a.queued:
            a.start()
    assert jobs.phase == "running"


@pytest.mark.parametrize(
    ("settings", "widest"), [({}, 1), ({"shrink": False}, 8), ({"max_pilots": 7}, 7)]
)
def test_long_jobs_get_narrow_pilots_where_pilots_are_plentiful(sites, settings, widest):
    grid, a = sites(a=site(cpus=8, walltime=200_000, **settings))
    with_a_long_job(grid, a)
    while len(a.site.joined()[0].tenants) < a.site.joined()[0].whole.amounts["cpus"]:
        grid.submit("max_runtime = 40000")
    grid.submit("max_runtime = 90000", queue="queue 7")
    run(grid, 1, a)
    assert max(sizes(a)) == widest


@pytest.mark.parametrize("jobs", [40, 160])
def test_a_first_submission_gets_full_pilots_at_once(sites, jobs):
    grid, a = sites(a=site(cpus=8, max_pilots=100, max_queued=100))
    grid.submit(queue=f"queue {jobs}")
    run(grid, 1, a)
    assert sizes(a) == [8] * (jobs // 8)


@pytest.mark.parametrize(("is_last", "sends_wide"), [(True, True), (False, False)])
def test_a_longer_queue_is_worth_it_only_for_jobs_that_will_not_end_last(
    sites, is_last, sends_wide
):
    roomy = {"max_pilots": 400, "max_queued": 400}
    grid, wide, narrow = sites(
        wide=site(cpus=8, shrink=False, **roomy), narrow=site(cpus=1, **roomy)
    )
    narrow.site.state.usual_wait = 1000.0
    grid.submit(f"max_runtime = {100 if is_last else 40000}")
    run(grid, 2, wide, narrow)
    assert len(wide.start().running) == 1
    grid.submit("max_runtime = 9000", queue="queue 327")
    run(grid, 1, wide, narrow)
    assert bool(wide.queued) == sends_wide


def test_a_slow_sites_pilots_are_not_given_up_for_slots_that_may_come_free(sites):
    grid, quick, slow = sites(quick=site(cpus=8, max_pilots=2), slow=site(cpus=8))
    slow.site.state.usual_wait = 3000.0
    grid.submit(queue="queue 60")
    run(grid, 5, quick, slow)
    quick.start(), quick.start()
    run(grid, 600, quick, slow)
    assert sum(sizes(slow)) >= 22


def test_small_pilots_make_way_when_the_site_is_full_below_its_limit(sites):
    grid, a = sites(a=site(cpus=8, max_queued=2))
    small = []
    for _ in range(3):
        grid.submit("priority = 1")
        run(grid, 2, a)
        small.append(a.start().real)
    grid.submit(queue="queue 2000")
    run(grid, 30, a)
    assert not any(pilot.state.draining for pilot in small)
    run(grid, 60, a)
    assert all(pilot.state.draining for pilot in small)
