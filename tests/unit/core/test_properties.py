from copy import copy
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_etlsched.core.capacity.contention import room_for_all
from airflow_etlsched.core.decide import decide
from airflow_etlsched.core.explain import explain
from airflow_etlsched.core.model.run import READY
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.core.state import State
from tests.builders import EPSILON, Played, assert_valid, chain, dag, document, run, stream, task

seeds = st.integers(0, 2**32)


def random_document(seed, exact=False, pools=None, extras=True):
    random = Random(seed)
    sizes = {f"p{n}": random.randint(1, 6) for n in range(pools or random.randint(1, 3))}
    dags = []
    for number in range(random.randint(1, 5)):
        tasks = []
        for n in range(random.randint(1, 7)):
            names = random.sample(list(sizes), random.randint(1, len(sizes)))
            cost = {name: random.choice([0, 1, 5, 5, 20, 60, 300, 9000]) for name in names}
            upstream = [other["task_id"] for other in tasks if random.random() < 0.3]
            spec = task(f"t{n}", cost, *upstream, pool=names[0], pool_slots=random.randint(1, sizes[names[0]]))
            options = {"priority_weight": random.randint(-2, 5), "deadline": random.randint(0, 900), "blocking": True}
            if extras:
                options["max_active_tis_per_dag"] = random.randint(1, 2)
                if dags:
                    other = random.choice(dags)
                    target = random.choice(other["tasks"])["task_id"]
                    options["waits_for"] = [{"dag_id": other["dag_id"], "task_id": target}]
            tasks.append(spec | {key: value for key, value in options.items() if random.random() < 0.15})
        dags.append(dag(f"d{number}", *tasks, max_active_tasks=random.choice([1, 2, 16])))
    runs = [
        run(
            each["dag_id"],
            random.choice([0, 0, random.randint(0, 400)]),
            run_id,
            run_type=random.choice(["scheduled", "scheduled", "backfill"]),
            duration_factor={} if exact else {t["task_id"]: random.choice([0.1, 0.7, 1, 10]) for t in each["tasks"]},
        )
        for run_id in ("a", "b", "c")
        for each in dags
    ]
    return document(sizes, dags, runs, **({"parallelism": random.randint(1, 6)} if random.random() < 0.3 else {}))


def drop_deadlines(doc):
    for spec in (spec for each in doc["dags"] for spec in each["tasks"]):
        spec.pop("deadline", None)


@pytest.mark.parametrize("policy", POLICIES)
@given(seed=seeds)
def test_every_task_runs_once_within_all_limits_and_after_its_upstream(policy, seed):
    doc = random_document(seed)
    assert_valid(doc, Played(doc, policy))


@pytest.mark.parametrize("policy", [name for name in POLICIES if not name.startswith("airflow")])
@given(seed=seeds)
def test_the_order_of_the_input_does_not_matter(policy, seed):
    """Latest starts are left out: they follow stock Airflow, which breaks ties by that order."""
    doc = random_document(seed) | {"max_delay": "off"}
    if POLICIES[policy].max_delay:
        doc["runs"] = [each | {"run_type": "scheduled"} for each in doc["runs"]]
        drop_deadlines(doc)
    before = Played(doc, policy).rows
    random = Random(seed)
    for items in (doc["pools"], doc["dags"], doc["runs"], *(each["tasks"] for each in doc["dags"])):
        random.shuffle(items)
    for spec in (spec for each in doc["dags"] for spec in each["tasks"]):
        random.shuffle(spec["upstream"])
        spec["cost"] = dict(random.sample(list(spec["cost"].items()), len(spec["cost"])))
    assert Played(doc, policy).rows == before


@pytest.mark.parametrize("policy", [name for name, policy in POLICIES.items() if policy.reservations])
@given(seed=seeds)
def test_with_exact_estimates_no_gap_filler_delays_a_reservation(policy, seed):
    def check(plan):
        state = plan.state
        reservations = list(plan.reservations().values())
        for reservation in reservations:
            pool = state.pools[reservation.pool]
            uses = [(state.now, state.now + left, job.slots) for left, job in pool.releases(state.now)]
            uses += [(state.now, state.now + s, job.slots) for job, (p, s) in plan.starts.items() if p == pool.name]
            uses += [(r.start, r.end, r.job.slots) for r in reservations if r.pool == pool.name]
            moment = reservation.start + 10 * EPSILON
            assert sum(slots for start, end, slots in uses if start <= moment < end) <= pool.capacity

    Played(random_document(seed, exact=True), policy, check)


@given(seed=seeds)
def test_the_most_important_wide_task_starts_when_it_was_first_promised(seed):
    doc = random_document(seed, exact=True, pools=1, extras=False)
    doc.pop("parallelism", None)
    drop_deadlines(doc)
    doc["dags"].append(dag("wide", task("t", 50, pool="p0", pool_slots=doc["pools"][0]["slots"], priority_weight=99)))
    doc["runs"].append(run("wide", 7))
    played = Played(doc | {"max_delay": "off"})
    running = [row.end for row in played.outcome.rows if row.start < 7 < row.end]
    assert played("wide").start == max(running, default=7)


def duplicate(original):
    other = copy(original)
    other.jobs = [copy(job) for job in original.jobs]
    for job in other.jobs:
        job.run = other
    return other


def starts(plan):
    return [(job.key, place) for job, place in plan.starts.items()]


def facts(state):
    jobs = [(job.key, job.status, job.since) for each in state.runs.values() for job in each.jobs]
    pools = {name: (pool.free, dict(pool.ready_widths)) for name, pool in state.pools.items() if pool.capacity}
    return jobs, pools, state.free_workers, {key: n for key, n in state.active_instances.items() if n}


@pytest.mark.parametrize("policy", POLICIES)
@given(seed=seeds)
def test_every_waiting_task_has_a_reason_and_deciding_changes_nothing(policy, seed):
    def check(plan):
        before = facts(plan.state)
        ready = [job for each in plan.state.runs.values() for job in each.jobs if job.status == READY]
        again = decide(plan.state, plan.policy)
        assert all(explain(again, job).detail for job in ready if job not in plan.starts)
        decide(plan.state, plan.policy, thorough=True)
        assert (again.starts, facts(plan.state)) == (plan.starts, before)

    doc = random_document(seed)
    assert Played(doc, policy, check).rows == Played(doc, policy).rows


@pytest.mark.parametrize("policy", ["default", "airflow", "sjf"])
@given(seed=seeds)
def test_a_state_rebuilt_from_its_facts_decides_as_the_one_that_followed_events(policy, seed):
    def check(plan):
        state = plan.state
        rebuilt = State(state.capacity, state.parallelism)
        rebuilt.advance(state.now)
        rebuilt.assume(state)
        for each in gone.keys() - state.runs.values():
            rebuilt.remember(gone[each])
        for each in reversed(state.runs.values()):
            gone[each] = copy(each)  # the simulator empties a run that has ended
            rebuilt.arrive(duplicate(each))
        assert starts(decide(rebuilt, plan.policy)) == starts(plan)

    gone = {}
    Played(random_document(seed), policy, check)


@given(seed=seeds, slots=st.integers(6, 40), workers=st.integers(1, 20))
def test_where_there_is_room_for_all_no_task_ever_waits(seed, slots, workers):
    doc = random_document(seed, pools=1, extras=False) | {"parallelism": workers}
    doc["pools"][0]["slots"] = slots
    roomy = set()

    def check(plan):
        state = plan.state
        if room_for_all(state.runs.values(), state.capacity, workers):
            roomy.update(state.runs)
        elif not roomy >= state.runs.keys():
            roomy.clear()
        if roomy:
            assert set(plan.starts) == {job for each in state.runs.values() for job in each.jobs if job.status == READY}

    Played(doc, "default", check)


@pytest.mark.parametrize(
    ("tasks", "runs", "has_room"),
    [
        (chain(1, 1, 1, 1, 1), 4, True),
        (chain(1, 1, 1, 1, 1), 5, False),
        ([task("a", 1), task("b", 1, "a"), task("c", 1, "a"), task("d", 1, "b", "c")], 2, True),
        ([task("a", 1), task("b", 1, "a"), task("c", 1, "a"), task("d", 1, "a")], 2, False),
        ([task("a", 1), task("b", 1, "a", pool_slots=3)], 2, False),
        ([task("a", {"default_pool": 2, "fast": 1})], 1, False),
        ([task("a", 1, max_active_tis_per_dag=1)], 2, False),
    ],
)
def test_room_counts_the_work_to_come(tasks, runs, has_room):
    found = []
    doc = document({"default_pool": 4, "fast": 4}, [dag("d", *tasks)], stream("d", 0, runs))
    Played(doc, observe=lambda plan: found.append(room_for_all(plan.state.runs.values(), plan.state.capacity, 32)))
    assert found[0] == has_room
