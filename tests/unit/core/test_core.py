import math

import pytest

from airflow_etlsched.core.capacity.availability import SlotProfile
from airflow_etlsched.core.decide import decide
from airflow_etlsched.core.explain import Cause, explain
from airflow_etlsched.core.model.analysis import critical_path, stock_weights, subflows, upward_ranks
from airflow_etlsched.core.model.run import READY, Job, Run
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.core.published.erot import erot
from airflow_etlsched.core.state import State
from tests.builders import Played, chain, dag, document, run, scenario, single, stream, task


def core_dag(*tasks, pools=None, **options):
    return scenario(document(pools or 99, [dag("d", *tasks, **options)])).templates["d"].dag


def by_name(values):
    return {each.task_id: value for each, value in values.items()}


def test_upward_rank_is_mean_cost_plus_the_dearest_way_on():
    graph = core_dag(
        task("a", {"x": 10, "y": 20}, transfer_cost=7),
        task("b", {"x": 30, "y": 10}, "a", transfer_cost=1),
        task("c", 18, "a", pool="x", transfer_cost=50),
        task("d", 5, "b", "c", pool="x"),
        pools={"x": 1, "y": 1},
    )
    ranks = upward_ranks(graph)
    assert by_name(ranks) == {"d": 5, "c": 23, "b": 26, "a": 48}  # c and d share a pool, so nothing moves
    assert [each.task_id for each in critical_path(graph, ranks)] == ["a", "b", "d"]


def test_subflows_are_cut_before_blocking_tasks():
    graph = core_dag(
        task("read1", 1),
        task("filter", 1, "read1"),
        task("read2", 1),
        task("join", 1, "filter", "read2", blocking=True),
        task("format", 1, "join", "read1"),
        task("sort", 1, "format", blocking=True),
    )
    assert [(part.stratum, [each.task_id for each in part.tasks]) for part in subflows(graph)] == [
        (0, ["read1", "filter"]),
        (0, ["read2"]),
        (1, ["join", "format"]),
        (2, ["sort"]),
    ]


@pytest.mark.parametrize(
    ("pools", "expected"), [({"x": 4, "y": 0}, 40), ({"x": 2, "y": 0}, 60), ({"x": 2, "y": 2}, 45)]
)
def test_erot_maps_every_task_onto_the_pools(pools, expected):
    wide = {"cost": {"x": 20, "y": 25}, "pool": "x", "pool_slots": 2}
    graph = core_dag(
        task("a", 10, pool="x"),
        task("b", 0, "a") | wide,
        task("c", 0, "a") | wide,
        task("d", 10, "b", "c", pool="x"),
        pools=pools,
    )
    assert erot(graph.ordered, upward_ranks(graph), pools) == expected


@pytest.mark.parametrize(
    ("rule", "expected"), [("downstream", [8, 6, 2, 1]), ("upstream", [1, 6, 2, 8]), ("absolute", [1, 5, 1, 1])]
)
def test_stock_weights_count_each_relative_once(rule, expected):
    graph = core_dag(task("a", 1), task("b", 1, "a", priority_weight=5), task("c", 1, "a"), task("d", 1, "b", "c"))
    assert by_name(stock_weights(graph, rule)) == dict(zip("abcd", expected, strict=True))


def test_stock_airflow_lets_narrow_tasks_starve_a_wide_one():
    doc = document(
        2, [single("s", 10), single("wide", 10, pool_slots=2, priority_weight=9)], [*stream("s", 5, 20), run("wide", 1)]
    )
    assert Played(doc, "airflow")("wide").start == 105
    assert Played(doc, "mcmsp")("wide").start <= 15


def test_mcmsp_takes_any_free_pool_and_the_shortest_subflow():
    dags = [single("holder", 100, pool="fast"), single("job", {"fast": 200, "slow": 600}, pool="fast")]
    assert Played(document({"fast": 1, "slow": 1}, dags, [run("holder"), run("job", 1)]), "mcmsp")("job").pool == "slow"
    cut = dag("cut", task("a", 10), task("b", 900, "a", blocking=True))
    played = Played(document(1, [cut, dag("whole", *chain(20, 20))]), "mcmsp")
    assert [played("cut", "a").start, played("whole", "t0").start, played("cut", "b").start] == [0, 10, 50]


def test_mcmsp_ages_a_waiting_subflow():
    dags = [single("holder", 5000), single("old", 300), single("new", 100)]
    played = Played(document(1, dags, [run("holder"), run("old", 1), run("new", 4000)]), "mcmsp")
    assert played("old").start == 5000


def test_slot_profile():
    profile = SlotProfile(1)
    profile.release(10, 1)
    profile.release(20, 2)
    profile.take(20, 5, 4)
    assert [profile.earliest(*wanted) for wanted in ((1, 20), (1, 21), (2, 10), (5, 1))] == [0, 25, 10, math.inf]
    assert [profile.window(slots) for slots in (1, 2)] == [20, 0]


def state_of(doc, running):
    """Every run has arrived, its sources are ready, and the `running` DAGs' first tasks have started."""
    built = scenario(doc)
    state, jobs = State(built.pools, built.parallelism), {}
    for (dag_id, run_id), arrival in built.arrivals.items():
        each = Run(arrival.dag, run_id, 0)
        each.jobs = [Job(each, spec) for spec in arrival.dag.tasks]
        state.arrive(each)
        for job in each.jobs:
            jobs[str(job)] = job
            state.release(job)
        if dag_id in running and run_id == "r":
            state.start(each.jobs[0], *each.jobs[0].choices[0])
    return state, jobs


def test_mcmsp_gives_every_waiting_task_a_start_a_finish_and_a_pool():
    dags = [single("holder", 100), single("a", 10, pool_slots=2), single("b", 200)]
    state, _ = state_of(document(2, dags), ["holder"])
    plan = decide(state, POLICIES["mcmsp"], thorough=True)
    assert {str(job): held[1:] for job, held in plan.reservations().items()} == {
        "a/r/t": ("default_pool", 100, 110),
        "b/r/t": ("default_pool", 110, 310),
    }


def test_each_limit_is_named_as_the_reason():
    dags = [
        single("holder", 100, pool="p"),
        single("wide", 10, pool="p", pool_slots=2, priority_weight=2),
        single("behind", 500, pool="p"),
        dag("capped", task("a", 9), task("b", 9), max_active_tasks=1),
        single("limited", 9, max_active_tis_per_dag=1),
        single("fast_holder", 5, pool="fast"),
        single("patient", {"fast": 5, "default_pool": 900}),
    ]
    runs = [*(run(each["dag_id"]) for each in dags), run("limited", run_id="r2"), *stream("fast_holder", 0, 5)]
    doc = document({"default_pool": 9, "p": 2, "fast": 1}, dags, runs)
    state, jobs = state_of(doc, ["holder", "capped", "limited", "fast_holder"])
    plan = decide(state, POLICIES["default"])
    assert not plan.starts
    reasons = {name: explain(plan, job) for name, job in jobs.items() if job.status == READY}
    assert {
        name: reasons[name].cause for name in ("wide/r/t", "behind/r/t", "capped/r/b", "limited/r2/t", "patient/r/t")
    } == {
        "wide/r/t": Cause.RESERVED,
        "behind/r/t": Cause.KEPT_FOR_RESERVATION,
        "capped/r/b": Cause.RUN_LIMIT,
        "limited/r2/t": Cause.TASK_LIMIT,
        "patient/r/t": Cause.FASTER_POOL,
    }
    assert reasons["behind/r/t"].behind is jobs["wide/r/t"]
    assert reasons["fast_holder/r0004/t"].cause == Cause.POOL_FULL

    state.free_workers = 0
    assert explain(decide(state, POLICIES["default"]), jobs["patient/r/t"]).cause == Cause.PARALLELISM
    state.resize({"default_pool": 9, "p": 1}, math.inf)
    assert explain(decide(state, POLICIES["default"]), jobs["wide/r/t"]).cause == Cause.NO_POOL


def test_tasks_too_wide_for_a_shrunken_pool_hold_nothing_back():
    dags = [single("wide", 1, pool_slots=4, priority_weight=2), single("narrow", 100)]
    state, jobs = state_of(document(4, dags, [*stream("wide", 0, 200), run("narrow")]), [])
    state.resize({"default_pool": 2}, math.inf)
    state.pools["default_pool"].free = 2
    assert list(decide(state, POLICIES["default"]).starts) == [jobs["narrow/r/t"]]


def test_max_active_tis_per_dagrun_limits_a_mapped_task():
    doc = document(9, [single("d", 10, max_active_tis_per_dagrun=2)], stream("d", 0, 2, instances={"t": [1] * 4}))
    assert sorted(row.start for row in Played(doc).outcome.rows) == [0] * 4 + [10] * 4
