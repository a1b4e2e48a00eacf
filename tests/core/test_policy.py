import pytest


@pytest.fixture
def pilot(grid):
    return grid.start_pilot(cpus=4)


def hold_of(job):
    return [job.attribute(f"HoldReason{part}") for part in ("Code", "SubCode", "")]


def test_a_failure_or_a_signal_still_completes_the_job(grid, pilot):
    jobs = grid.submit(queue="queue 2")
    pilot.finish(code=3)
    pilot.finish(code=-9)
    assert jobs.phase == "failed"
    assert [jobs[0].attribute(a) for a in ("JobStatus", "ExitCode", "ExitBySignal")] == [
        4,
        3,
        False,
    ]
    assert jobs[1].attribute("ExitSignal") == 9 and jobs[1].job.get("exitcode") is None


def test_two_retries_mean_three_runs(grid, pilot):
    job = grid.submit("max_retries = 2")
    for _ in range(3):
        pilot.finish(code=1)
    assert job.phase == "failed" and job.attribute("NumJobStarts") == 3
    assert [e for e in job.story() if e in ("requeued", "terminated")] == [
        *("requeued", "requeued", "terminated")
    ]


def test_retry_until_stops_at_a_hopeless_exit_code(grid, pilot):
    job = grid.submit("max_retries = 9", "retry_until = 42")
    pilot.finish(code=1)
    pilot.finish(code=42)
    assert job.phase == "failed"


def test_success_exit_code_says_what_success_is(grid, pilot):
    job = grid.submit("max_retries = 9", "success_exit_code = 7")
    pilot.finish(code=0)
    pilot.finish(code=7)
    assert job.phase == "succeeded"


def test_retry_gives_a_failed_job_its_retries_afresh(grid, pilot):
    job = grid.submit("max_retries = 1")
    pilot.finish(code=1)
    pilot.finish(code=1)
    job.retry()
    grid.crash_and_restart()
    pilot.connect()
    pilot.finish(code=1)
    pilot.finish(code=0)
    assert job.phase == "succeeded"


def test_on_exit_hold_has_the_authors_reason_and_no_termination(grid, pilot):
    job = grid.submit(
        "on_exit_hold = ExitCode != 0",
        'on_exit_hold_reason = strcat("exit ", ExitCode)',
        "on_exit_hold_subcode = 42",
    )
    pilot.finish(code=7)
    assert hold_of(job) == [3, 42, "exit 7"] and "terminated" not in job.story()


def test_periodic_release_lets_a_held_job_run_again(grid, pilot):
    job = grid.submit(
        "on_exit_hold = NumJobStarts < 2", "periodic_release = time() - EnteredCurrentStatus > 600"
    )
    pilot.finish()
    assert "periodic_release lets it go at" in job.why()
    grid.advance(600)
    assert job.phase == "held"
    grid.advance(1)
    pilot.finish()
    assert job.phase == "succeeded"


def test_periodic_release_does_not_undo_the_users_own_hold(grid):
    job = grid.submit("periodic_release = true")
    job.hold()
    grid.advance(100)
    assert job.phase == "held"


def test_a_hold_and_a_release_that_both_stay_true_do_not_spin(grid):
    job = grid.submit("periodic_hold = true", "periodic_release = true")
    grid.advance(10)
    assert 5 <= job.story().count("held") <= 11


@pytest.mark.parametrize(
    ("expression", "seconds"),
    [
        ("RemoteWallClockTime > 100", 101),
        ("JobStatus == 2 && time() - EnteredCurrentStatus >= 3600 * 2", 7200),
        ("CurrentTime > JobCurrentStartDate + Limit", 46),
        ("(time() - QDate) / 60.0 > 2.5", 151),
        ("Overdue", 46),
    ],
)
def test_a_time_comparison_fires_on_the_second(grid, pilot, expression, seconds):
    job = grid.submit(
        f"periodic_remove = {expression}", "+Limit = 45", "+Overdue = time() - QDate > Limit"
    )
    grid.advance(seconds - 0.5)
    assert job.phase == "running"
    grid.advance(0.5)
    assert job.phase == "removed" and pilot.told_to_kill == {"1.0"}
    assert "PeriodicRemove expression" in job.attribute("RemoveReason")


def test_a_comparison_that_moves_in_steps_is_polled(grid, pilot):
    job = grid.submit("periodic_hold = (time() - QDate) / 100 >= 1")
    grid.advance(99)
    assert job.phase == "running"
    grid.advance(6)
    assert job.phase == "held"


def test_a_policy_that_cannot_change_sets_no_timer(grid, pilot):
    grid.submit("periodic_hold = NumJobStarts > 3", queue="queue 10")
    assert grid.engine.next_decision is None


def test_policy_sees_usage_as_it_is_reported(grid, pilot):
    job = grid.submit("periodic_hold = MemoryUsage > 100")
    pilot.report_usage(pilot.attempts[job.id], memory_kib=200 * 1024)
    assert job.phase == "held"


def test_periodic_vacate_puts_a_running_job_back(grid, pilot):
    job = grid.submit("periodic_vacate = NumJobStarts == 1 && RemoteWallClockTime > 10")
    pilot.start(job)
    grid.advance(11)
    assert pilot.told_to_kill == {job.id}
    pilot.finish(code=None, failure=("killed", ""))
    pilot.finish()
    assert job.phase == "succeeded" and job.story().count("evicted") == 1


def test_policy_that_differs_by_job_acts_on_each_at_its_own_time(grid):
    jobs = grid.submit("periodic_remove = time() - QDate >= 10 * ProcId", queue="queue 5")
    grid.advance(25)
    assert jobs.phases == {"removed": 3, "idle": 2}


def test_leave_in_queue_keeps_a_job_until_it_turns_false(grid, pilot):
    job = grid.submit("leave_in_queue = JobStatus == 4 && time() - CompletionDate < 60")
    pilot.finish()
    grid.advance(59)
    assert job.phase == "succeeded" and job.cluster in grid.engine.clusters
    grid.advance(1)
    assert job.phase == "succeeded" and job.cluster not in grid.engine.clusters


def test_jobs_may_be_submitted_on_hold(grid, pilot):
    jobs = grid.submit("hold = $(Item)", queue="queue in (true, false)")
    assert hold_of(jobs[0])[0] == 15 and pilot.running == ["1.1"]
    jobs.release()
    assert jobs.phase == "running" and jobs[0].job.get("holdreason") is None


def test_a_job_over_its_memory_is_held_with_the_figure(grid, pilot):
    job = grid.submit("request_memory = 100", "max_retries = 3")
    pilot.finish(code=-9, failure=("memory", ""), memory_kib=300 * 1024)
    assert hold_of(job) == [
        34,
        102,
        "The job used 300 MB of memory, more than its request of 100 MB",
    ]
    assert "glidepool edit 1.0 request_memory=384MB && glidepool release 1.0" in job.why()


def test_a_crash_that_leaves_no_output_is_retried_then_reported_as_a_crash(grid, pilot):
    job = grid.submit("max_retries = 1")
    for _ in range(2):
        pilot.finish(code=-11, failure=("output", "result.txt is missing", 2))
    assert hold_of(job) == [12, 2, "The job failed with signal 11. result.txt is missing"]


def test_a_job_whose_policy_is_never_satisfied_slows_down(grid, pilot):
    job = grid.submit("on_exit_remove = false")
    pilot.finish_all()
    assert job.attribute("NumJobStarts") == 25 and "a pause between runs" in job.why()
    grid.advance(1)
    assert job.phase == "running"


def test_a_job_past_its_allowed_time_is_told_how_to_get_more(grid, pilot):
    job = grid.submit("allowed_execute_duration = 600")
    pilot.finish(code=-15, failure=("execute_duration", "The program ran too long"))
    assert "glidepool edit 1.0 allowed_execute_duration=1200 &&" in job.why()


def test_a_hold_reason_that_cuts_a_character_in_two_can_be_stored(grid):
    job = grid.submit("periodic_hold = true", 'periodic_hold_reason = substr("données", 0, 5)')
    assert job.attribute("HoldReason").startswith("donn")


def test_a_job_that_ended_in_time_is_not_removed_while_its_outputs_are_delivered(grid, pilot):
    job = grid.submit("periodic_remove = JobStatus == 2 && time() - EnteredCurrentStatus > 100")
    grid.advance(90)
    pilot.finish(outputs=True)
    grid.advance(90)
    job.deliver()
    assert job.phase == "succeeded"
