from core.queues import Queue, run, site


def test_a_lone_job_goes_where_its_pilot_wastes_least(new_grid):
    grid = new_grid(sites={"wide": site(cpus=32), "narrow": site(cpus=1)})
    wide, narrow = Queue(grid, "wide"), Queue(grid, "narrow")
    grid.submit()
    run(grid, 5, wide, narrow)
    assert (wide.ever, narrow.ever) == (0, 1)


def test_short_jobs_take_turns_while_a_long_one_runs(new_grid):
    grid = new_grid(sites={"a": site(max_queued=2)})
    a = Queue(grid, "a")
    grid.submit()
    run(grid, 2, a)
    a.start()
    grid.advance(3000)
    grid.submit(queue="queue 20")
    run(grid, 2, a)
    pilot = a.start()
    run(grid, 10, a)
    assert a.queued
    pilot.finish(seconds=10)
    run(grid, 10, a)
    assert not a.queued


def test_a_varied_queue_is_counted_in_full_and_keeps_its_pilots_through_a_restart(new_grid):
    grid = new_grid(sites={"a": site(cpus=4, max_queued=100)})
    a = Queue(grid, "a")
    grid.submit("request_memory = 100 + $(Process)", queue="queue 300")
    run(grid, 20, a)
    assert a.ever == 75
    grid.crash_and_restart()
    run(grid, 30, a)
    assert len(a.queued) == a.ever == 75
