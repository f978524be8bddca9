"""Each published method, on a case worked out on paper that tells it from its neighbours."""

import pytest

from airflow_etlsched.core.model.analysis import upward_ranks
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.simulation.metrics import measure, win_shares
from airflow_etlsched.simulation.studies.workflows import example
from tests.builders import Played, chain, dag, document, run, scenario, single, stream, task


def order(doc, policy):
    return " ".join(row.task_id if row.task_id != "t" else row.dag_id for row in Played(doc, policy).outcome.rows)


def figures(doc, policy):
    played = Played(doc, policy)
    return measure(played.scenario, played.outcome)


def three_branches(blocking=False):
    """After `s`, b has the largest input, c frees 100 rows in a second, and a frees 10 in a second."""
    return document(
        1,
        [
            dag(
                "d",
                task("s", 1, rows=100, blocking=blocking),
                task("a", 10, "s"),
                task("b", 10, "s", rows=500, selectivity=2),
                task("c", 1, "s"),
                task("z", 10, "b"),
            )
        ],
    )


class TestDataflow:
    def test_rr_goes_round_by_name_and_never_back(self):
        doc = document(1, [dag("d", task("b", 1), task("a", 1, "b"), task("c", 1), task("d", 1, "b"))])
        assert (order(doc, "rr"), order(doc, "fifo")) == ("b c d a", "b c a d")

    def test_mc_takes_the_largest_input(self):
        assert order(three_branches(), "mc") == "s b z a c"

    def test_mm_takes_what_frees_rows_fastest_and_last_what_adds_them(self):
        assert order(three_branches(), "mm") == "s c a b z"

    def test_mm_is_mc_while_nothing_frees_rows(self):
        doc = document(1, [dag("d", task("small", 1, rows=5), task("large", 9, rows=50))])
        assert order(doc, "mm") == "large small"

    def test_mcm_is_mm_in_a_subflow_that_blocks_and_mc_in_one_that_does_not(self):
        assert order(three_branches(blocking=True), "mcm") == "s c a b z"
        assert order(three_branches(), "mcm") == "s b z a c"

    def test_mcm_finishes_a_stratum_before_the_next(self):
        tasks = task("a", 1, rows=900), task("sort", 1, "a", blocking=True), task("b", 1, rows=1)
        assert [order(document(1, [dag("d", *tasks)]), name) for name in ("mcm", "mc")] == ["a b sort", "a sort b"]

    @pytest.mark.parametrize(
        ("policy", "starts"),
        [("mcm", (100, 150, 150)), ("mcmp", (100, 150, 3)), ("mcms", (100, 150, 150)), ("mcmsp", (100, 150, 3))],
    )
    def test_the_family_with_and_without_gap_filling(self, policy, starts):
        """One of two slots is held until 100. Then come a wide task, a long one, and a filler that ends at 93."""
        dags = [single("holder", 100), single("wide", 50, pool_slots=2), single("long", 200), single("filler", 90)]
        played = Played(document(2, dags, [run(each["dag_id"], n) for n, each in enumerate(dags)]), policy)
        assert tuple(played(name).start for name in ("wide", "long", "filler")) == starts
        assert played.outcome.gap_fills == (starts[2] == 3)

    @pytest.mark.parametrize(
        ("policy", "expected"),
        [("mcm", "old new"), ("mcmp", "old new"), ("mcms", "new old"), ("mcmsp", "new old")],
    )
    def test_the_family_with_and_without_shortest_subflow_first(self, policy, expected):
        dags = [single("holder", 10), single("old", 50), single("new", 5)]
        doc = document(1, dags, [run(each["dag_id"], n) for n, each in enumerate(dags)])
        assert order(doc, policy) == f"holder {expected}"


class TestRanks:
    @staticmethod
    def two_runs():
        """Ranks: a1 is 21, a2 is 2, b1 is 10. A has the least rank, and B the least of each run's highest."""
        return [dag("A", task("a1", 20), task("a2", 1), task("end", 1, "a1", "a2")), dag("B", task("b1", 10))]

    def test_hybd_takes_the_lowest_rank_of_all_and_owm_the_lowest_of_each_runs_highest(self):
        doc = document(1, self.two_runs())
        assert (order(doc, "hybd"), order(doc, "owm")) == ("a2 b1 a1 end", "b1 a1 a2 end")

    def test_hybd_takes_the_highest_rank_while_one_subflow_is_alone(self):
        assert order(document(1, self.two_runs()[:1]), "hybd") == "a1 a2 end"

    def test_ssf_looks_at_all_of_a_subflow_where_hybd_and_owm_look_at_a_path(self):
        many = dag("many", *(task(f"m{n}", 5) for n in range(4)), task("end", 1, "m0", "m1", "m2", "m3"))
        doc = document(1, [many, single("one", 10)])
        assert [Played(doc, name).end("one") for name in ("mcms", "hybd", "owm")] == [10, 31, 31]

    def test_owm_waits_for_a_faster_pool_where_hybd_takes_what_is_free(self):
        dags = [single("holder", 10, pool="fast"), single("job", {"fast": 20, "slow": 90}, pool="fast")]
        doc = document({"fast": 1, "slow": 1}, dags, [run("holder"), run("job", 1)])
        assert [Played(doc, name).end("job") for name in ("owm", "hybd")] == [30, 91]

    def test_the_reconstructed_example_has_the_published_ranks(self):
        ranks = [
            rank for t in scenario(example()).templates.values() for rank in map(upward_ranks(t.dag).get, t.dag.tasks)
        ]
        assert ranks == [75, 40, 50, 15, 75, 45, 50, 35, 25, 5, 105, 80, 55, 35, 25, 20, 5]


class TestRequests:
    @pytest.mark.parametrize(("policy", "expected"), [("fifo", "a b c"), ("lifo", "c b a"), ("sjf", "b a c")])
    def test_one_queue_by_arrival_or_by_the_linear_cost(self, policy, expected):
        sizes = {"a": (1, 300), "b": (20, 10), "c": (1, 900)}  # 31, 21 and 91 seconds
        dags = [single(name, setup, rows=rows, cost_per_row=0.1) for name, (setup, rows) in sizes.items()]
        runs = [run(name, n) for n, name in enumerate(["holder", *sizes])]
        assert order(document(1, [single("holder", 10), *dags], runs), policy) == f"holder {expected}"

    @pytest.mark.parametrize("policy", ["fifo", "lifo", "sjf", "easy"])
    def test_a_request_stays_with_its_storage_and_holds_up_no_other(self, policy):
        dags = [single(name, {"x": 10, "y": 1}, pool="x") for name in "ab"] + [single("c", 5, pool="y")]
        played = Played(document({"x": 1, "y": 1}, dags), policy)
        assert (played.makespan, played.end("c")) == (20, 5)

    def test_only_a_policy_that_estimates_pays_for_it(self):
        doc = document(1, [single("a", 10), single("b", 2)], overhead={"estimate": 3})
        assert [Played(doc, name).mean for name in ("fifo", "airflow", "sjf")] == [11, 11, 11.5]

    def test_easy_protects_only_the_first_in_line(self):
        """The filler cannot delay `first`, which needs 3 of 4 slots, but does delay `second`, which needs all."""
        dags = [single("holder", 100, pool_slots=3), single("first", 10, pool_slots=3)]
        dags += [single("second", 10, pool_slots=4), single("filler", 500)]
        doc = document(4, dags, [run(each["dag_id"], n) for n, each in enumerate(dags)])
        starts = {name: [Played(doc, name)(d).start for d in ("first", "second", "filler")] for name in POLICIES}
        assert starts["easy"] == [100, 503, 3]
        assert starts["fifo"] == starts["mcmp"] == [100, 110, 120]


@pytest.mark.parametrize("policy", [name for name, policy in POLICIES.items() if policy.reservations])
class TestNothingIsStranded:
    def test_a_wide_task_behind_a_sensor_does_not_hold_back_its_target(self, policy):
        dags = [single("sensor", 1, polls=True, waits_for=[{"dag_id": "target"}])]
        dags += [single("wide", 1, pool_slots=3), single("target", 50)]
        assert Played(document(3, dags, [run(d["dag_id"], n) for n, d in enumerate(dags)]), policy).makespan < 60

    def test_a_stuck_task_does_not_close_the_pool(self, policy):
        dags = [single("stuck", 10), single("wide", 10, pool_slots=2), single("narrow", 5000)]
        runs = [run("stuck", duration_factor={"t": 1e5}), run("wide", 1), run("narrow", 2), run("wide", 2000, "tick")]
        assert Played(document(2, dags, runs), policy)("narrow").start <= 2000


class TestMetrics:
    def test_rows_are_held_from_their_tasks_end_until_the_last_reader_ends(self):
        """Under mc, s's 100 rows are held from 1 to 32, and b's 1,000 from 11 to 21."""
        found = figures(three_branches(), "mc")
        assert (found.peak_memory, found.mean_memory) == (1100, (100 * 31 + 1000 * 10) / 32)

    def test_bounded_slowdown_has_a_floor_of_ten_seconds(self):
        found = figures(document(1, [single("a", 40), single("b", 1)]), "fifo")
        assert (found.slr, found.bounded_slowdown) == ((1 + 41) / 2, (1 + 4.1) / 2)

    def test_lateness_adds_up(self):
        doc = document(1, [single("d", 10, deadline=15)], stream("d", 0, 3))
        assert figures(doc, "fifo").lateness == 5 + 15

    def test_a_tie_is_a_win_for_all(self):
        doc = document(1, [single("a", 20), single("b", 10), dag("c", *chain(30))])
        assert win_shares([Played(doc, name).outcome for name in ("fifo", "sjf")]) == [2 / 3, 2 / 3]
