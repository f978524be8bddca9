import math
from itertools import pairwise, permutations
from random import Random

import pytest

from airflow_etlsched.simulation.generate import Workload, generate
from airflow_etlsched.simulation.metrics import lower_bound
from tests.builders import Played, chain, dag, document, run, single, stream, task


def waits(dag_id, task_id="t"):
    return [{"dag_id": dag_id, "task_id": task_id}]


class TestOrder:
    def test_the_shorter_run_goes_first_whatever_its_number_of_tasks(self):
        played = Played(document(1, [single("long", 500), dag("short", *chain(10, 10, 10))]))
        assert (played.end("short"), played.end("long")) == (30, 530)

    def test_equal_runs_finish_one_after_another(self):
        played = Played(document(1, [dag("d", *chain(60, 60, 60))], stream("d", 1, 3)))
        assert sorted(played.outcome.ends.values()) == [180, 360, 540]

    def test_inside_a_run_the_longest_path_goes_first(self):
        tasks = [task(f"a{n}", 100) for n in range(4)] + [task("z", 10), task("z2", 390, "z")]
        assert Played(document(2, [dag("d", *tasks)])).end("d") == 400

    @pytest.mark.parametrize("start", [0, 1e7])
    def test_a_long_chain_in_a_burst_ends_within_max_delay_however_long_the_scheduler_has_been_up(self, start):
        runs = [run("s", 0, "early"), run("long", start + 500), *stream("s", 0, 50, start + 500)]
        doc = document(4, [dag("long", *chain(*[200] * 10)), single("s", 100)], runs)
        assert Played(doc).makespan <= start + 500 + 2000 * 1.1 + 120
        assert Played(doc | {"max_delay": "0s"}).makespan == start + 2500

    def test_long_runs_that_fill_the_pool_between_them_still_give_way(self):
        doc = document(2, [dag("long", *chain(50, 50)), single("short", 20)], [*stream("long", 0, 2), run("short")])
        assert Played(doc).end("short") == 20

    def test_a_tiny_run_passes_the_runs_that_end_last(self):
        long = dag("long", *(task(f"t{n}", 1200) for n in range(3)))
        played = Played(document(4, [long, single("report", 60)], [*stream("long", 0, 2), run("report", 5)]))
        assert played("report").start == 1200


class TestDeclaredPriority:
    def test_it_outranks_shortness_and_gives_way_to_a_deadline(self):
        vip = single("vip", 900, priority_weight=2)
        assert Played(document(1, [vip, single("short", 10)]))("vip").start == 0
        assert Played(document(1, [vip, single("due", 10, deadline=20)]))("due").start == 0

    def test_upstream_inherits_it_and_unrelated_tasks_do_not(self):
        vip = dag("vip", task("feed", 500), task("top", 500, "feed", priority_weight=9), task("other", 5000))
        played = Played(document(1, [vip, single("small", 10)]))
        assert played("vip", "top").end == 1000
        assert played("small").start == 1000

    def test_it_crosses_dags(self):
        dags = [dag("source", *chain(500, 500)), single("small", 10)]
        dags.append(single("vip", 900, priority_weight=9, waits_for=waits("source", "t1")))
        assert Played(document(1, dags)).end("vip") == 1900

    def test_a_lowered_task_goes_last_and_its_upstream_does_not(self):
        low = dag("low", task("a", 1), task("b", 1, "a", priority_weight=0))
        played = Played(document(1, [single("usual", 900), low]))
        assert (played("low", "a").start, played("low", "b").start) == (0, 901)


class TestDeadlines:
    def test_work_that_would_be_late_goes_first(self):
        assert Played(document(1, [single("short", 100), single("due", 1000, deadline=1050)])).end("due") == 1000

    def test_a_comfortable_deadline_changes_nothing(self):
        assert Played(document(1, [single("short", 100), single("due", 1000, deadline="6h")])).end("short") == 100

    def test_urgency_reaches_upstream_in_another_dag_but_not_the_rest_of_it(self):
        source = dag("source", task("needed", 1000), task("unneeded", 4000))
        due = single("due", 100, deadline=1200, waits_for=waits("source", "needed"))
        runs = [run("source"), run("due"), *stream("s", 0, 5)]
        played = Played(document(1, [source, due, single("s", 150)], runs, max_delay="off"))
        assert played.end("due") <= 1200
        assert played("source", "unneeded").start == 1850

    def test_a_stream_of_short_runs_cannot_run_down_the_clock(self):
        dags = [dag("due", *chain(600, 600, deadline=3000)), single("s", 100)]
        assert Played(document(2, dags, [run("due", 1), *stream("s", 40, 150)])).end("due") <= 3001

    def test_a_lost_deadline_stays_urgent_without_wrecking_the_others(self):
        dags = [single("lost", 5000, deadline=100), single("a", 600, deadline=700), single("short", 200)]
        played = Played(document(1, dags))
        assert (played.end("a"), played.end("lost")) == (600, 5600)

    def test_when_not_all_can_be_met_the_fewest_are_missed(self):
        dags = [single("big", 1000, deadline=1000), *(single(f"s{n}", 350, deadline=1100) for n in range(3))]
        assert Played(document(1, dags)).outcome.deadlines_met == 3

    def test_a_time_of_day_is_the_next_one_after_the_run_is_due(self):
        dags = [single("short", 600), single("due", 3000, deadline="00:00")]
        assert Played(document(1, dags, [run("short", 83300), run("due", 83300)])).end("due") == 86300


class TestBackfills:
    def test_live_runs_go_first_and_backfills_use_every_idle_slot(self):
        runs = [*stream("old", 0, 12, run_type="backfill"), run("today", 10)]
        played = Played(document(3, [single("old", 100), single("today", 5000)], runs))
        assert played("today").start == 100
        assert sum(row.start == 100 for row in played.outcome.rows) == 3

    def test_a_long_backfill_never_passes_todays_runs_all_together(self):
        runs = [*stream("old", 0, 400, run_type="backfill"), run("today", 9000)]
        assert Played(document(2, [single("old", 100), single("today", 500)], runs))("today").start == 9000

    def test_a_live_task_longer_than_max_wait_still_goes_first(self):
        runs = [run("old", run_type="backfill"), run("today")]
        assert Played(document(1, [single("old", 100), single("today", 20_000)], runs))("today").start == 0

    def test_a_backfill_makes_steady_progress_after_max_wait(self):
        runs = [*stream("old", 0, 5, run_type="backfill"), *stream("live", 50, 400)]
        played = Played(document(1, [single("old", 100), single("live", 100)], runs))
        starts = sorted(row.start for row in played.outcome.rows if row.dag_id == "old")
        assert 7200 <= starts[0] <= 7300
        assert [round(later - start) for start, later in pairwise(starts)] == [800] * 4


class TestAcrossDags:
    def test_the_task_that_other_runs_wait_for_goes_first(self):
        staging = dag("staging", *(task(f"load{n}", 300) for n in range(8)))
        reports = [single(f"report{n}", 10, waits_for=waits("staging", "load7")) for n in range(3)]
        assert Played(document(1, [staging, single("other", 500), *reports])).end("report2") == 330

    @pytest.mark.parametrize("slots", [1, 2, 4])
    @pytest.mark.parametrize("target_arrives", [0, 100])
    def test_sensors_never_lock_out_their_target(self, slots, target_arrives):
        sensors = [single(f"s{n}", 1, polls=True, priority_weight=5, waits_for=waits("source")) for n in range(6)]
        runs = [run("source", target_arrives), *(run(each["dag_id"]) for each in sensors)]
        doc = document(slots, [single("source", 50, pool_slots=max(slots - 1, 1)), *sensors], runs)
        assert Played(doc).makespan <= target_arrives + 56
        assert Played(doc, "airflow").makespan > 86400

    @pytest.mark.parametrize(("parents", "slots", "workers"), [(1, 3, None), (16, 128, 32), (16, 32, None)])
    def test_a_sensor_that_other_sensors_wait_for_is_not_held_behind_them(self, parents, slots, workers):
        dags = [
            single("parent", 1, polls=True, waits_for=waits("child")),
            single("child", 1, polls=True, waits_for=waits("grandchild")),
            single("grandchild", 10),
        ]
        runs = [each for n, own in enumerate(dags) for each in stream(own["dag_id"], 0, parents, start=n)]
        played = Played(document(slots, dags, runs, parallelism=workers))
        assert played("child", run_id="r0000").start == 1
        assert played.makespan < 60

    def test_a_sensor_is_let_through_in_the_end_whatever_else_polls(self):
        dags = [
            *(single(name, 1, polls=True, waits_for=waits("late")) for name in ("a", "b", "c", "d")),
            single("elsewhere", 1, polls=True, waits_for=waits("late"), pool="other"),
            single("late", 1),
            single("tick", 0, pool="other"),
        ]
        runs = [*(run(each["dag_id"]) for each in dags[:5]), run("late", 200_000), *stream("tick", 100, 900)]
        played = Played(document({"default_pool": 4, "other": 2}, dags, runs))
        assert [played(name).start for name in "abcd"][:3] == [0, 0, 7200]
        assert played("d").start == 86400

    def test_sensors_with_no_visible_target_leave_the_last_slot_to_real_work(self):
        dags = [single("file", 1, polls=True), dag("producer", *chain(600, 600))]
        played = Played(document(3, dags, [*stream("file", 0, 3), run("producer")]))
        assert (played("producer", "t0").start, played("file", run_id="r0002").start) == (0, 1)

    @pytest.mark.parametrize("limit", [2, 3])
    def test_a_wide_task_that_needs_a_sensors_slot_takes_no_place_under_max_active_tasks(self, limit):
        tasks = [task("sensor", 9000, polls=True), task("first", 1), task("write", 1, "first")]
        tasks += [task(f"wide{n}", 500, "first", pool_slots=3) for n in range(3)]
        assert Played(document(3, [dag("d", *tasks, max_active_tasks=limit)]))("d", "write").start == 1


class TestRunTimeouts:
    @pytest.mark.parametrize("true_over_estimate", [0.3, 1, 2.5])
    @pytest.mark.parametrize("run_type", ["scheduled", "backfill"])
    def test_short_runs_do_not_push_a_run_past_its_dagrun_timeout(self, true_over_estimate, run_type):
        factors = dict.fromkeys(("t0", "t1", "t2"), true_over_estimate)
        runs = [*stream("short", 40, 500), run("long", 1, run_type=run_type, duration_factor=factors)]
        ends = [
            Played(
                document(1, [single("short", 50), dag("long", *chain(200, 200, 200), **limit)], runs, max_delay="off")
            ).end("long")
            for limit in ({"dagrun_timeout": "1h"}, {})
        ]
        assert 1500 < ends[0] <= 3600 < ends[1]

    def test_runs_that_time_out_together_allow_for_each_others_work(self):
        dags = [dag("nightly", *chain(150, 150), dagrun_timeout="1h"), single("short", 30)]
        played = Played(document(2, dags, [*stream("nightly", 0, 20), *stream("short", 15, 240, start=1)]))
        assert max(end for (dag_id, _), end in played.outcome.ends.items() if dag_id == "nightly") <= 3600

    def test_it_goes_before_tasks_that_would_keep_every_slot_for_too_long(self):
        dags = [dag("old", *chain(300, 300), dagrun_timeout="1h"), single("long", 7200)]
        runs = [run("old", run_type="backfill"), *stream("long", 0, 2)]
        assert Played(document(2, dags, runs)).end("old") == 600
        assert Played(document(1, [*dags[:1], single("long", 100)], runs)).end("old") == 800

    def test_a_sensor_is_not_held_until_its_run_times_out(self):
        sensor = dag("sensor", task("t", 1, polls=True, waits_for=waits("late")), dagrun_timeout=200)
        dags = [sensor, single("late", 1), single("tick", 0, pool="other")]
        runs = [run("sensor"), run("late", 1000), *stream("tick", 10, 30)]
        assert Played(document({"default_pool": 1, "other": 1}, dags, runs))("sensor").start == 100

    def test_a_reservation_gives_way_before_the_task_that_it_waits_for_times_out(self):
        """That task may be waiting for the one that the reservation holds back."""
        waiter = dag("waiter", task("t", 1000), dagrun_timeout=3000)
        dags = [
            waiter,
            single("wide", 1, pool_slots=3, priority_weight=2),
            single("child", 5000),
            single("tick", 0, pool="b"),
        ]
        runs = [run("waiter", duration_factor={"t": 2.9}), run("wide", 1), run("child", 2), *stream("tick", 100, 40)]
        assert Played(document({"default_pool": 3, "b": 1}, dags, runs))("child").start == 1500


class TestStarvation:
    @pytest.mark.parametrize("max_wait", [3000, 7200])
    def test_a_run_with_nothing_running_goes_next_after_max_wait(self, max_wait):
        runs = [*stream("s", 40, 600), *(run("s", 0, f"first{n}") for n in range(40)), run("long", 1)]
        played = Played(document(2, [single("s", 100), single("long", 1500)], runs, max_delay="off"), max_wait=max_wait)
        assert max_wait <= played("long").start <= max_wait + 101

    @pytest.mark.parametrize("factors", [[1], [10], [0.1], [0.1, 1, 10], [10, 1, 1, 1]])
    def test_a_wide_task_gets_its_turn_when_estimates_are_ten_times_off(self, factors):
        """Not at once: a task far past its estimate may be waiting for one that the reservation would hold back."""
        random = Random(1)
        dags = [single(f"s{cost}", cost) for cost in (5, 20, 60)] + [
            single("wide", 30, pool_slots=4, priority_weight=2)
        ]
        runs = [
            run(random.choice(dags[:3])["dag_id"], n * 0.5, f"r{n}", duration_factor={"t": random.choice(factors)})
            for n in range(3000)
        ]
        longest = 60 * max(*factors, 1)
        wait = Played(document(4, dags, [*runs, run("wide", 20)]))("wide").start - 20
        assert wait <= longest * (5 if max(factors) > 1 else 2)

    def test_a_wide_task_needs_no_priority_to_get_through_a_trickle_of_shorter_ones(self):
        runs = [*stream("s", 10, 700), run("wide", 5)]
        assert Played(document(4, [single("s", 25), single("wide", 60, pool_slots=4)], runs))("wide").start < 300

    def test_the_gap_before_a_wide_task_is_filled(self):
        dags = [single("holder", 1000), single("wide", 10, pool_slots=2, priority_weight=2)]
        dags += [single("fits", 700), single("too_long", 1100)]
        played = Played(document(2, dags, [run("holder"), run("wide", 1), run("fits", 2), run("too_long", 2)]))
        assert [played(name).start for name in ("fits", "wide", "too_long")] == [2, 1000, 1010]

    def test_a_stuck_task_does_not_idle_the_pool_for_ever(self):
        dags = [single("stuck", 10), single("wide", 10, pool_slots=2, priority_weight=2), single("narrow", 5000)]
        runs = [run("stuck", duration_factor={"t": 1e5}), run("wide", 1), run("narrow", 2), run("wide", 2000, "tick")]
        assert Played(document(2, dags, runs))("narrow").start < 100

    def test_no_slot_is_kept_for_a_task_that_its_own_limit_blocks(self):
        capped = dag("capped", task("a", 900), task("wide", 10, pool_slots=2, priority_weight=2), max_active_tasks=1)
        capped["tasks"][0]["priority_weight"] = 3
        assert Played(document(2, [capped, single("other", 5000)]))("other").start == 0


class TestPlacement:
    @pytest.mark.parametrize(("busy_for", "pool", "end"), [(100, "fast", 300), (900, "slow", 601)])
    def test_it_waits_for_the_fast_pool_only_if_that_ends_sooner(self, busy_for, pool, end):
        dags = [single("holder", busy_for, pool="fast"), single("job", {"fast": 200, "slow": 600}, pool="fast")]
        row = Played(document({"fast": 1, "slow": 1}, dags, [run("holder"), run("job", 1)]))("job")
        assert (row.pool, row.end) == (pool, end)

    def test_the_queue_for_the_fast_pool_counts_too(self):
        dags = [single("pinned", 50, pool="fast"), single("job", {"fast": 200, "slow": 600}, pool="fast")]
        assert Played(document({"fast": 1, "slow": 1}, dags, [*stream("pinned", 0, 40), run("job")]))("job").end == 600

    def test_each_pool_gets_what_it_is_best_at(self):
        dags = [single("sql", {"db": 100, "gpu": 900}, pool="gpu"), single("ml", {"db": 900, "gpu": 100}, pool="db")]
        played = Played(document({"db": 1, "gpu": 1}, dags, [*stream("sql", 0, 3), *stream("ml", 0, 3)]))
        assert played.makespan == 300

    def test_moving_data_can_outweigh_a_faster_pool(self):
        tasks = task("a", 10, pool="slow", transfer_cost=500), task("b", {"slow": 100, "fast": 50}, "a", pool="fast")
        assert Played(document({"fast": 1, "slow": 1}, [dag("d", *tasks)]))("d", "b").pool == "slow"


@pytest.mark.parametrize(
    "workload",
    [
        Workload(runs=40, load=math.inf, largest_dag=80),
        Workload(runs=40, load=math.inf, largest_dag=80, widest=8),
        Workload(runs=40, load=math.inf, largest_dag=80, pools=2),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_burst_finishes_much_sooner_and_its_last_run_within_max_delay(workload, seed):
    doc = generate(workload, seed)
    ours, unbounded, stock = Played(doc), Played(doc | {"max_delay": "off"}), Played(doc, "airflow")
    assert lower_bound(ours.scenario) <= unbounded.mean <= stock.mean / 1.5
    assert ours.mean <= stock.mean / 1.4
    assert ours.makespan <= 1.1 * stock.makespan + 120


def best_mean(doc):
    """Try every order. Starting each task as early as it fits, in some order, reaches the best schedule."""
    slots = doc["pools"][0]["slots"]
    specs = [(each["dag_id"], spec) for each in doc["dags"] for spec in each["tasks"]]
    best = math.inf
    for order in permutations(specs):
        ends, free = {}, [0] * slots
        for dag_id, spec in order:
            if any((dag_id, name) not in ends for name in spec["upstream"]):
                break
            start = max([free.pop(0), *(ends[dag_id, name] for name in spec["upstream"])])
            ends[dag_id, spec["task_id"]] = start + spec["cost"]
            free = sorted([*free, start + spec["cost"]])
        else:
            finishes = [max(end for key, end in ends.items() if key[0] == each["dag_id"]) for each in doc["dags"]]
            best = min(best, sum(finishes) / len(finishes))
    return best


def test_tiny_cases_are_close_to_brute_force():
    ratios = []
    for seed in range(60):
        random = Random(seed)
        dags = [
            dag(
                f"d{n}",
                *(
                    task(f"t{i}", random.randint(1, 99), *(["t0"] if i and random.random() < 0.5 else []))
                    for i in range(size)
                ),
            )
            for n, size in enumerate(random.choice([(3, 2, 1), (2, 2, 2), (4, 1, 1)]))
        ]
        doc = document(random.randint(1, 2), dags)
        played, best = Played(doc), best_mean(doc)
        assert lower_bound(played.scenario) <= best + 1e-9 <= played.mean + 2e-9
        ratios.append(played.mean / best)
    assert sum(ratios) / len(ratios) < 1.05
    assert max(ratios) < 1.35
