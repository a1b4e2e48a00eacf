"""Jobs that hold up their user's work, and what that user's other jobs do about them."""

import pytest
from core.queues import run, site

ONLY_A = '+DESIRED_Sites = "a"'


@pytest.fixture
def busy(sites):
    """Site a's one pilot runs the first of ten jobs that could also go to b, whose queue stands."""
    grid, a, b = sites(a=site(cpus=1, max_pilots=1), b=site(cpus=1, max_pilots=20))
    flexible = grid.submit("max_runtime = 3000", queue="queue 10")
    run(grid, 2, a, b)
    return grid, a, b, flexible, a.start()


def test_a_slot_goes_to_later_jobs_that_fit_nowhere_else_and_will_take_longer(busy):
    grid, a, b, flexible, pilot = busy
    choosy = grid.submit(ONLY_A, "max_runtime = 3000", queue="queue 5")
    run(grid, 40, a, b)
    assert f"Site a serves cluster {choosy.cluster} first, until" in flexible[1].why()
    pilot.finish(seconds=1000)
    assert pilot.running == [choosy[0].id]
    assert b.start().running == [flexible[1].id]


@pytest.mark.parametrize(
    "lines",
    [
        (ONLY_A, "max_runtime = 3000", "priority = -1"),
        (ONLY_A, "max_runtime = 60"),
        ("max_runtime = 9000",),
    ],
    ids=["lower priority", "soon done", "fit as many sites"],
)
def test_otherwise_jobs_keep_their_order(busy, lines):
    grid, a, b, flexible, pilot = busy
    grid.submit(*lines, queue="queue 5")
    run(grid, 40, a, b)
    pilot.finish(seconds=1000)
    assert pilot.running == [flexible[1].id]


def test_jobs_do_not_give_way_to_another_users(busy):
    grid, a, b, flexible, _ = busy
    grid.submit(ONLY_A, "max_runtime = 3000", queue="queue 5", owner="bo")
    run(grid, 40, a, b)
    assert "serves cluster" not in flexible[1].why()


def test_jobs_with_nowhere_else_to_go_keep_their_turn(busy):
    grid, a, b, flexible, pilot = busy
    grid.submit(ONLY_A, "max_runtime = 3000", queue="queue 5")
    b.down()
    run(grid, 40, a, b)
    pilot.finish(seconds=1000)
    assert pilot.running == [flexible[1].id]


def test_a_clusters_first_job_gives_way_to_none(sites):
    grid, a, b = sites(a=site(cpus=1, max_pilots=1), b=site(cpus=1, max_pilots=20))
    flexible = grid.submit("max_runtime = 3000", queue="queue 10")
    grid.submit(ONLY_A, "max_runtime = 3000", queue="queue 5")
    run(grid, 40, a, b)
    assert a.start().running == [flexible[0].id]


def test_no_job_gives_way_for_more_than_two_hours(busy):
    grid, a, b, flexible, pilot = busy
    grid.submit(ONLY_A, "max_runtime = 60000", queue="queue 5")
    grid.advance(7190)
    run(grid, 2, a, b)
    assert "serves cluster" in flexible[1].why()
    run(grid, 10, a, b)
    pilot.finish(seconds=7200)
    assert pilot.running == [flexible[1].id]


def test_a_slot_is_not_left_empty_for_jobs_that_cannot_take_it(sites):
    grid, a, b = sites(a=site(cpus=2, max_pilots=1), b=site(cpus=1, max_pilots=20))
    b.down(end=10)
    flexible = grid.submit("max_runtime = 3000", queue="queue 10")
    run(grid, 2, a, b)
    pilot = a.start()
    grid.submit("request_cpus = 2", "max_runtime = 3000", queue="queue 5")
    run(grid, 40, a, b)
    assert "serves cluster" in flexible[2].why()
    pilot.finish(seconds=1000)
    assert pilot.running == [flexible[1].id, flexible[2].id]


def test_jobs_that_are_held_meanwhile_are_not_given_the_slot(busy):
    grid, a, b, flexible, pilot = busy
    choosy = grid.submit(ONLY_A, "max_runtime = 3000", queue="queue 5")
    run(grid, 40, a, b)
    choosy.hold()
    pilot.finish(seconds=1000)
    assert pilot.running == [flexible[1].id]


@pytest.mark.parametrize(("backlog", "takes_turns"), [(1, False), (30, True)])
def test_jobs_take_turns_while_their_users_backlog_elsewhere_lasts(sites, backlog, takes_turns):
    grid, a, b = sites(a=site(cpus=1, max_pilots=1), b=site(cpus=1, max_queued=30))
    grid.submit(ONLY_A, "max_runtime = 1500", queue=f"queue {backlog}")
    run(grid, 2, a, b)
    a.start()
    grid.submit('+DESIRED_Sites = "b"', "max_runtime = 1500", queue="queue 20")
    run(grid, 5, a, b)
    assert (len(b.queued) < 20) == takes_turns


def unlike_clusters(grid, clusters, *lines):
    """Of 20 jobs each, which a plan cannot take for one group."""
    return [
        grid.submit(f"concurrency_limits = of{n}", *lines, queue="queue 20")
        for n in range(clusters)
    ]


@pytest.mark.parametrize(("clusters", "all_at_once"), [(2, True), (12, False)])
def test_of_many_unknown_clusters_one_is_expected_to_end_late(sites, clusters, all_at_once):
    grid, a = sites(a=site(cpus=1, max_pilots=300, max_queued=300))
    unlike_clusters(grid, clusters)
    run(grid, 6, a)
    assert (len(a.queued) == 20 * clusters) == all_at_once


def test_many_short_clusters_take_few_turns(sites):
    grid, a = sites(a=site(cpus=1, max_pilots=300, max_queued=300))
    unlike_clusters(grid, 12, "max_runtime = 60")
    run(grid, 6, a)
    assert 12 * 20 / len(a.queued) < 8


@pytest.mark.parametrize(
    ("lines", "stays_whole"),
    [(["max_runtime = 600"], True), (["max_runtime = 60000"], False)],
    ids=["time to spare", "will end last"],
)
def test_a_wide_slot_stays_whole_if_narrow_jobs_can_wait(sites, lines, stays_whole):
    grid, a, b = sites(a=site(cpus=4, max_pilots=1), b=site(cpus=1, max_pilots=1))
    narrow = grid.submit(*lines, queue="queue 9")
    narrow.hold()
    wide = grid.submit("request_cpus = 4", "max_runtime = 30000", queue="queue 2")
    run(grid, 2, a)
    pilot = a.start()
    narrow.release()
    run(grid, 2, a, b)
    assert b.start().running == [narrow[0].id]
    run(grid, 2, a, b)
    assert (f"wide enough to cluster {wide.cluster} first" in narrow[1].why()) == stays_whole
    pilot.finish(seconds=30000)
    assert (pilot.running == [wide[1].id]) == stays_whole
