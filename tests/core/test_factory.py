from itertools import pairwise

import pytest
from core.queues import run, site
from msgspec.structs import replace

from glidepool.core.factory.backoff import quarantine
from glidepool.model.settings import SiteSettings

# Demand


def test_a_pilot_is_asked_for_at_once_and_only_when_needed(sites):
    grid, a = sites(a=site())
    run(grid, 10, a)
    assert a.ever == 0
    grid.submit()
    assert a.site.wanted == 1


def test_each_job_is_counted_once_across_sites(sites):
    grid, a, b, c = sites(a=site(cpus=4), b=site(cpus=4), c=site(cpus=4))
    grid.submit(queue="queue 18")
    run(grid, 20, a, b, c)
    assert a.ever + b.ever + c.ever == 5


@pytest.mark.parametrize(
    ("lines", "pilots"),
    [([], 2), (["request_cpus = 3"], 6), (["request_memory = 5000"], 4), (["request_cpus = 9"], 0)],
)
def test_jobs_are_packed_by_what_they_ask_for(sites, lines, pilots):
    grid, a = sites(a=site(cpus=8, memory=16000))
    grid.submit(*lines, queue="queue 12")
    run(grid, 5, a)
    assert a.ever == pilots


def test_small_jobs_fill_the_room_that_large_ones_leave(sites):
    grid, a = sites(a=site(cpus=8))
    grid.submit("request_cpus = 5", queue="queue 2")
    grid.submit(queue="queue 6")
    run(grid, 5, a)
    assert a.ever == 2


def test_gpu_jobs_are_packed_by_gpus_and_only_they_ask_for_gpu_pilots(sites):
    grid, gpu = sites(gpu=site(cpus=16, gpus=2))
    plain = grid.submit(queue="queue 100")
    grid.submit("request_gpus = 1", queue="queue 5")
    run(grid, 5, gpu)
    assert gpu.ever == 3 and "asks for no GPU" in plain.why()


def test_jobs_go_only_to_the_sites_and_gatekeepers_that_they_name(sites):
    gatekeeper = {"GLIDEIN_Gatekeeper": "ce.example.org"}
    grid, a, b, c = sites(a=site(), b=site(attrs=gatekeeper), c=site())
    local = grid.start_pilot(cpus=8)
    grid.submit('+DESIRED_Sites = "x, A"', queue="queue 2")
    grid.submit('+DESIRED_Gatekeepers = "ce.example.org"', queue="queue 3")
    grid.submit('+UNDESIRED_Sites = "a,b,local"')
    run(grid, 5, a, b, c)
    assert (a.ever, b.ever, c.ever, local.running) == (2, 3, 1, [])
    assert (b.start().running, a.start().running) == (["2.0"], ["1.0"])


def test_a_site_may_choose_its_jobs(sites):
    grid, a = sites(a=site(start='TARGET.Project =?= "physics"'))
    grid.submit("+Project = $(Item)", queue='queue in ("physics", "art", "physics")')
    run(grid, 5, a)
    assert a.ever == 2


def test_jobs_that_a_limit_or_a_throttle_keeps_back_ask_for_no_pilots(sites):
    grid, a = sites(a=site(max_queued=100), limits={"licence": 3})
    for _ in range(2):
        grid.submit("concurrency_limits = licence", queue="queue 20")
    grid.submit("max_idle = 2", queue="queue 20")
    grid.submit("hold = true", queue="queue 20")
    run(grid, 5, a)
    assert a.ever == 5


def test_a_long_job_goes_only_where_there_is_time_for_it(sites):
    grid, short, long = sites(short=site(walltime=3600), long=site(cpus=2, walltime=36000))
    jobs = grid.submit("max_runtime = 5h", queue="queue 3")
    run(grid, 5, short, long)
    assert short.ever == 0 and "max_runtime within its walltime" in jobs.why()
    pilot = long.start()
    grid.advance(5.1 * 3600)
    pilot.finish()
    assert jobs[2].phase == "idle"


def test_a_pilot_near_its_end_takes_no_job_that_its_siblings_say_is_too_long(sites):
    grid, a = sites(a=site(walltime=3600, max_pilots=1))
    jobs = grid.submit(queue="queue 5")
    run(grid, 2, a)
    pilot = a.start()
    for _ in range(3):
        grid.advance(1000)
        pilot.finish(seconds=1000)
    assert jobs.phases == {"succeeded": 3, "idle": 2}
    assert "too near the end of its walltime" in jobs[3].why()


def test_an_old_pilot_takes_one_job_of_unknown_length_until_that_is_known(sites):
    grid, a = sites(a=site(cpus=4, shrink=False, walltime=6 * 3600, max_pilots=1))
    grid.submit()
    run(grid, 2, a)
    pilot = a.start()
    grid.advance(4 * 3600)
    jobs = grid.submit(queue="queue 4")
    assert jobs.phases == {"running": 1, "idle": 3}
    assert "too near the end of its walltime" in jobs[1].why()
    pilot.finish(jobs[0], seconds=60)
    assert jobs.phases == {"succeeded": 1, "running": 3}


def test_an_unknown_attribute_sends_one_probe_and_is_then_remembered(sites):
    grid, old, new = sites(old=site(), new=site())
    jobs = grid.submit("requirements = OpSysMajorVer >= 9", queue="queue 6")
    run(grid, 30, old, new)
    assert (old.ever, new.ever) == (1, 1) and "Only a pilot can tell" in jobs.why()
    old.start(OpSysMajorVer=7)
    new.start(OpSysMajorVer=9)
    grid.crash_and_restart()
    run(grid, 30, old, new)
    assert (old.ever, new.ever) == (1, 6)
    assert "Site old does not fit: its pilots fail OpSysMajorVer >= 9" in jobs[5].why()


def test_an_unknown_gpu_model_is_probed(sites):
    grid, a = sites(a=site(gpus=1))
    grid.submit("request_gpus = 1", "require_gpus = Capability >= 8", queue="queue 4")
    run(grid, 10, a)
    assert a.ever == 1
    a.start(gpus=[{"Capability": 9.0}])
    run(grid, 10, a)
    assert a.ever == 4


def test_a_site_with_two_kinds_of_node_remembers_both(sites):
    grid, a = sites(a=site())
    grid.submit(queue="queue 2")
    run(grid, 2, a)
    a.start(OpSysMajorVer=9), a.start(OpSysMajorVer=8)
    grid.submit("requirements = OpSysMajorVer == 9")
    run(grid, 2, a)
    assert len(a.queued) == 1


def test_a_job_that_no_site_fits_is_told_which_clause(sites):
    grid, a, b = sites(a=site(memory=4096), b=site(memory=8192))
    large = grid.submit("request_memory = 64GB")
    assert "the most on offer is 8GB" in large.why() and "Site a does not fit" in large.why()
    assert "No slot defines HasFoo" in grid.submit("requirements = HasFoo").why()
    assert "On offer: a, b" in grid.submit('+DESIRED_Sites = "c"').why()
    run(grid, 10, a, b)
    assert a.ever == b.ever == 0


def test_a_job_that_a_site_fits_does_not_expire_for_want_of_a_pilot(sites):
    grid, _ = sites(a=site())
    job = grid.submit("expire_unmatched = 10")
    grid.advance(100)
    assert job.phase == "idle"


def test_queued_pilots_are_cancelled_once_they_are_not_needed(sites):
    grid, a = sites(a=site())
    jobs = grid.submit(queue="queue 5")
    run(grid, 2, a)
    first = a.queued[:2]
    for proc in range(3):
        jobs[proc].remove()
    run(grid, 15, a)
    assert a.queued == first


def test_demand_moves_away_from_a_queue_that_does_not_move(sites):
    grid, a, b = sites(a=site(), b=site())
    grid.submit(queue="queue 3")
    run(grid, 5, a, b)
    stalled, other = (a, b) if a.ever else (b, a)
    assert (stalled.ever, other.ever) == (3, 0)
    for _ in range(600):
        run(grid, 1, a, b)
        while other.queued:
            other.start()
    assert (stalled.queued, stalled.ever, other.ever) == ([], 3, 3)
    grid.submit()
    run(grid, 5, a, b)
    assert (stalled.ever, other.ever) == (3, 4)


def test_the_only_site_keeps_its_place_in_a_slow_queue(sites):
    grid, a = sites(a=site())
    job = grid.submit(queue="queue 3")
    run(grid, 1000, a)
    assert len(a.queued) == a.ever == 3
    assert "3 pilots waiting in its queue" in job.why() and "says: Priority" in job.why()


# The factory


def test_limits_are_exact_and_why_names_them(sites):
    grid, a = sites(a=site(max_pilots=5, max_queued=2))
    jobs = grid.submit(queue="queue 100")
    run(grid, 5, a)
    assert a.ever == 2 and "max_queued = 2" in jobs[99].why()
    for _ in range(5):
        a.start()
        run(grid, 5, a)
    assert a.ever == 5 and "max_pilots = 5" in jobs[99].why()


def test_pilots_whose_submission_was_not_confirmed_are_adopted_after_a_restart(sites):
    grid, a = sites(a=site())
    grid.submit(queue="queue 3")
    grid.advance(1)
    a.work(confirm=False)
    grid.crash_and_restart()
    run(grid, 200, a)
    assert a.ever == 3 and all(launch.batch_id for launch in a.site.live())


def test_an_uncertain_submit_counts_until_it_expires_and_is_cancelled_if_it_turns_up(sites):
    grid, a = sites(a=site(max_pilots=1, backoff=1))
    grid.submit()
    grid.advance(1)
    a.work(confirm=False)
    late, status = a.listed.popitem()
    run(grid, 55, a)
    assert a.ever == 1
    run(grid, 20, a)
    a.listed[late] = status
    run(grid, 1, a)
    assert a.ever == 2 and late not in a.listed


def test_a_jump_of_the_date_does_not_expire_an_uncertain_submit(sites):
    grid, a = sites(a=site(max_pilots=1))
    grid.submit()
    grid.advance(1)
    a.work(confirm=False)
    for date, steady in ((grid.now, 0), (grid.now + 3600, 1)):
        grid.engine.factory.launches.surveyed(a.site, {}, date, date, steady)
    assert len(a.site.live()) == 1


def test_a_failed_survey_is_not_an_empty_site(sites):
    grid, a = sites(a=site())
    job = grid.submit(queue="queue 2")
    run(grid, 2, a)
    grid.engine.factory.launches.call_failed(a.site, "squeue timed out", grid.now)
    grid.advance(600)
    assert "cannot be reached: squeue timed out" in job.why()
    run(grid, 10, a)
    assert len(a.queued) == a.ever == 2


def test_a_stuck_pilot_is_explained_and_replaced(sites):
    grid, a = sites(a=site())
    job = grid.submit()
    run(grid, 2, a)
    a.become(stuck := a.queued[0], "stuck", "PartitionTimeLimit")
    run(grid, 5, a)
    assert stuck not in a.listed and "stuck in the site's queue: PartitionTimeLimit" in job.why()
    run(grid, 40, a)
    assert len(a.queued) == 1


def test_a_pilot_that_starts_and_hangs_is_cancelled(sites):
    grid, a = sites(a=site(start_timeout=100))
    job = grid.submit()
    run(grid, 2, a)
    a.become(hung := a.queued[0], "running")
    run(grid, 115, a)
    assert hung not in a.listed and "did not join" in job.why()


def test_a_busy_pilot_is_never_given_up_on_a_surveys_word(sites):
    grid, a = sites(a=site())
    job = grid.submit()
    run(grid, 2, a)
    pilot = a.start()
    del a.listed[pilot.id]
    run(grid, 100, a)
    assert job.story() == ["submitted", "matched"] and a.ever == 1


@pytest.mark.parametrize(
    ("phase", "requeued"), [("ended", True), ("preempted", True), ("lost", False)]
)
def test_a_silent_pilots_jobs_skip_the_lease_only_if_it_is_surely_dead(sites, phase, requeued):
    grid, a = sites(a=site())
    job = grid.submit()
    run(grid, 2, a)
    pilot = a.start()
    pilot.go_silent()
    a.become(pilot.id, phase)
    run(grid, 2, a)
    a.listed.pop(pilot.id, None)
    run(grid, 2, a)
    assert job.phase == ("idle" if requeued else "running")


def test_downtime_cancels_queued_pilots_spares_running_ones_and_ends_by_itself(sites):
    grid, a = sites(a=site())
    jobs = grid.submit(queue="queue 3")
    run(grid, 2, a)
    pilot = a.start()
    a.down(start=20, end=100, comment="new switches")
    run(grid, 10, a)
    assert len(a.queued) == 2
    run(grid, 20, a)
    assert not a.queued and not pilot.dismissed and "new switches" in jobs[2].why()
    run(grid, 80, a)
    assert len(a.queued) == 2


def test_a_pool_on_loopback_wastes_no_pilot(sites):
    grid, a = sites(a=SiteSettings(kind="test"))
    job = grid.submit()
    run(grid, 10, a)
    assert a.ever == 0 and "listens only on loopback" in job.why()


def test_a_site_that_leaves_the_settings_is_wound_down(sites):
    grid, a = sites(a=site())
    grid.submit(queue="queue 2")
    run(grid, 2, a)
    pilot = a.start()
    grid.engine.configure(replace(grid.settings, sites={}), grid.now)
    run(grid, 3, a)
    assert not a.queued and not pilot.dismissed
    pilot.finish()
    assert pilot.dismissed and not pilot.running


# Health


def test_a_site_whose_pilots_fail_is_probed_less_and_less_and_recovers_unaided(sites):
    grid, a = sites(a=site(backoff=10))
    jobs = grid.submit(queue="queue 8")
    run(grid, 2, a)
    probes = []
    for second in range(170):
        probes += [second] * len(a.queued)
        a.fail("libssl.so.3: cannot open shared object file")
        run(grid, 1, a)
    gaps = [later - earlier for earlier, later in pairwise(probes[7:])]
    assert [round(gap, -1) for gap in gaps] == [10, 20, 40, 80]
    assert "libssl.so.3: cannot open shared object file" in jobs.why()
    run(grid, 170, a)
    a.start()
    run(grid, 5, a)
    assert len(a.queued) == 7


def test_jobs_do_not_wait_for_a_failing_site(sites):
    grid, a, b = sites(a=site(), b=site())
    grid.submit(queue="queue 4")
    run(grid, 2, a, b)
    broken, other = (a, b) if a.ever else (b, a)
    broken.fail("no python")
    run(grid, 3, a, b)
    assert len(other.queued) == 4


def test_preemption_is_not_held_against_a_site(sites):
    grid, a = sites(a=site())
    job = grid.submit()
    for _ in range(6):
        run(grid, 3, a)
        pilot = a.start()
        pilot.go_silent()
        a.become(pilot.id, "preempted")
    run(grid, 3, a)
    assert a.queued and job.job.state.lost_at == {"a": 6} and a.site.state.totals["restarts"] == 6


def test_a_site_whose_pilots_join_and_die_is_backed_off_from(sites):
    grid, a = sites(a=site(backoff=10))
    grid.submit()
    for _ in range(200):
        run(grid, 1, a)
        if a.queued:
            (pilot := a.start()).die()
            a.become(pilot.id, "ended", "OUT_OF_MEMORY")
    assert a.ever == 5 and "OUT_OF_MEMORY" in a.site.state.last_error


def test_a_node_where_pilots_cannot_start_is_avoided_while_the_site_goes_on(sites):
    grid, a = sites(a=site())
    grid.submit(queue="queue 2")
    run(grid, 2, a)
    a.start(node="good")
    a.fail("/cvmfs is not mounted", node="bad")
    run(grid, 3, a)
    assert a.queued and a.site.quarantined(grid.now) == {"bad": "/cvmfs is not mounted"}


@pytest.fixture
def two_nodes(sites):
    def make(*lines):
        grid, a = sites(a=site(max_pilots=2))
        jobs = grid.submit(*lines, queue="queue 20")
        run(grid, 2, a)
        return grid, a, jobs, a.start(node="good"), a.start(node="bad")

    return make


@pytest.mark.parametrize("lines", [[], ["max_retries = 2"], ["on_exit_hold = ExitCode != 0"]])
def test_a_node_that_fails_jobs_which_succeed_elsewhere_is_quarantined(two_nodes, lines):
    grid, a, jobs, good, bad = two_nodes(*lines)
    while bad.running:
        bad.finish(code=127)
    assert jobs.phases["idle"] >= 17
    good.finish_all()
    assert jobs.phase == "succeeded" and "refunded" in jobs[1].story()
    assert jobs[1].attribute("NumJobCompletions") == 1
    grid.crash_and_restart()
    assert bad.dismissed and list(a.site.quarantined(grid.now)) == ["bad"]


def test_a_refund_during_delivery_says_that_the_run_is_void(two_nodes):
    _, _, jobs, good, bad = two_nodes()
    while bad.running:
        bad.finish(code=127, outputs=True)
    good.finish_all()
    assert jobs.phase == "succeeded"
    assert jobs[1].story()[3:7] == ["delivering", "refunded", "evicted", "matched"]


def test_jobs_that_fail_anywhere_cost_one_more_run_and_no_node(two_nodes):
    grid, a, jobs, first, second = two_nodes()
    while pilot := next((p for p in (second, first) if p.running), None):
        pilot.finish(code=1)
    assert jobs.phase == "failed" and len(grid.started) == 21
    assert not a.site.quarantined(grid.now) and not second.real.unavailable


def test_with_one_node_failures_are_believed(sites):
    grid, a = sites(a=site(max_pilots=1))
    jobs = grid.submit(queue="queue 10")
    run(grid, 2, a)
    pilot = a.start()
    while pilot.running:
        pilot.finish(code=1)
    assert jobs.phase == "failed" and len(grid.started) == 10


def test_removing_the_job_on_trial_ends_the_suspicion(two_nodes):
    grid, _, jobs, _, bad = two_nodes()
    while bad.running:
        bad.finish(code=1)
    assert "is resting while a job that failed on its node" in jobs[9].why()
    jobs.remove()
    assert [grid.submit().id] == bad.running


def test_pilots_that_keep_landing_on_a_quarantined_node_pause_their_site(sites):
    grid, a = sites(a=site())
    quarantine(a.site, "bad", "it fails jobs", grid.now)
    grid.submit()
    for _ in range(600):
        run(grid, 1, a)
        if a.queued:
            a.retire(a.start(node="bad"))
    assert a.ever == 5 and "in quarantine" in a.site.state.last_error


def test_one_quick_job_does_not_keep_pilots_from_its_slow_siblings(sites):
    grid, a = sites(a=site(max_pilots=1))
    grid.submit(queue="queue 200")
    run(grid, 2, a)
    a.start().finish(seconds=0.1)
    grid.engine.configure(replace(grid.settings, sites={"a": site()}), grid.now)
    run(grid, 60, a)
    assert len(a.queued) == 10


def test_a_varied_cluster_that_cannot_run_hides_no_other_job(sites):
    grid, a, b = sites(a=site(memory=8000), b=site())
    a.down()
    grid.submit('+DESIRED_Sites = "a"', "request_memory = $(Process) + 1", queue="queue 2500")
    grid.submit()
    run(grid, 15, a, b)
    assert b.ever == 1


def test_a_job_that_shuns_the_one_node_seen_still_gets_a_pilot(sites):
    grid, a = sites(a=site())
    grid.submit()
    run(grid, 2, a)
    a.start(node="n1")
    grid.submit('requirements = Machine != "n1"')
    run(grid, 5, a)
    assert a.queued


def test_a_pilot_that_is_removed_while_out_of_touch_is_dismissed_when_it_calls(sites):
    grid, a = sites(a=site())
    grid.submit()
    run(grid, 2, a)
    (pilot := a.start()).go_silent()
    grid.engine.factory.remove(a.site, a.site.launches[pilot.id], grid.now)
    grid.step()
    pilot.connect()
    assert pilot.dismissed


def test_a_lowered_limit_cancels_queued_pilots(sites):
    grid, a = sites(a=site())
    grid.submit(queue="queue 10")
    run(grid, 2, a)
    grid.engine.configure(replace(grid.settings, sites={"a": site(max_pilots=2)}), grid.now)
    grid.advance(1)
    assert len(a.site.pending()) == 2
