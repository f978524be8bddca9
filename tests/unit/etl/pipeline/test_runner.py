"""Scheduling: policies, bounded queues, subflows, and what a failure leaves behind."""

import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_etlsched.etl import InputError, Pipeline, StepFailed, col
from airflow_etlsched.etl.pipeline import study
from airflow_etlsched.etl.pipeline.policies import POLICIES

KB = 1 / 1024


def numbers(count):
    return [{"n": n, "key": n % 7} for n in range(count)]


def joined(left, right):
    others = {}
    for row in right:
        others.setdefault(row["n"], []).append(row)
    return [{"n": row["n"], "key": other["key"]} for row in left for other in others.get(row["n"], ())]


def summed(rows, _):
    totals = {}
    for row in rows:
        totals[row["key"]] = totals.get(row["key"], 0) + row["n"]
    return [{"key": key, "n": total} for key, total in totals.items()]


# Each kind of step, on flows and on plain lists.
STEPS = {
    "filter": (lambda a, _: a.filter(col("key") > 1), lambda a, _: [row for row in a if row["key"] > 1]),
    "derive": (lambda a, _: a.derive(key=lambda n: n % 5), lambda a, _: [row | {"key": row["n"] % 5} for row in a]),
    "explode": (
        lambda a, _: a.map(lambda row: [row] * (row["n"] % 3), types={"n": int, "key": int}),
        lambda a, _: [row for row in a for _ in range(row["n"] % 3)],
    ),
    "union": (lambda a, b: a.union(b), lambda a, b: a + b),
    "join": (lambda a, b: a.select("n").join(b, "n"), joined),
    "sort": (lambda a, _: a.sort("key"), lambda a, _: sorted(a, key=lambda row: row["key"])),
    "aggregate": (lambda a, _: a.aggregate("key", n=("n", "sum")), summed),
}


@given(
    sizes=st.lists(st.sampled_from([0, 1, 150, 400]), min_size=1, max_size=2),
    plan=st.lists(st.tuples(st.sampled_from([*STEPS, "union"]), st.integers(0, 9), st.integers(0, 9)), max_size=5),
    policy=st.sampled_from(POLICIES),
    queue_kb=st.sampled_from([0.5, 1, 4]),
    parallel=st.sampled_from([1, 4]),
)
def test_any_graph_on_tiny_queues_gives_what_plain_python_does(sizes, plan, policy, queue_kb, parallel):
    pipeline = Pipeline()
    flows = [(pipeline.read_rows(numbers(size), types={"n": int, "key": int}), numbers(size)) for size in sizes]
    for kind, first, second in plan:
        inputs = zip(flows[-1 - first % len(flows)], flows[second % len(flows)], strict=True)
        flows.append(tuple(step(*pair) for step, pair in zip(STEPS[kind], inputs, strict=True)))
    outputs = [(flow.collect(), expected) for flow, expected in flows]
    pipeline.run(policy, queue_mb=queue_kb * KB, batch_mb=0.5 * KB, parallel=parallel)
    for collected, expected in outputs:
        assert list(collected) == expected


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("meet", ["join", "union"])
def test_a_fork_that_meets_again_cannot_deadlock_or_overfill_a_queue(policy, meet):
    pipeline = Pipeline()
    left, right = pipeline.read_rows(numbers(3000)).fork()
    on_flows, on_lists = STEPS[meet]
    collected = on_flows(left.filter(col("key") > 1), right).collect()
    report = pipeline.run(policy, queue_mb=2 * KB, batch_mb=KB)
    assert list(collected) == on_lists([row for row in numbers(3000) if row["key"] > 1], numbers(3000))
    assert report.spilled_mb > 0
    assert report.steps["filter"].peak_queued_mb <= 2 * KB
    assert report.steps[meet].peak_queued_mb <= 2 * 2 * KB


def test_every_policy_writes_the_same_bytes(tmp_path):
    pipeline = Pipeline()
    rows = pipeline.read_rows(numbers(5000)).derive(share=lambda n: 1 / (n + 1))
    rows.union(rows.aggregate("key", share=("share", "sum"))).write_csv(tmp_path / "out.csv")
    written = set()
    for policy in POLICIES:
        pipeline.run(policy, queue_mb=16 * KB, batch_mb=2 * KB)
        written.add((tmp_path / "out.csv").read_bytes())
    assert len(written) == 1


def turns(policy, rows=512, **options):
    """The order in which three steps in a row are given their batches."""
    pipeline, order = Pipeline(), []
    flow = pipeline.read_rows(numbers(rows))
    for name in "abc":
        flow = flow.map_batches(lambda batch, name=name: order.append(name) or batch)
    flow.collect()
    report = pipeline.run(policy, queue_mb=4 * KB, batch_mb=KB, **options)
    return "".join(order), report


def test_policies_that_drain_a_queue_and_policies_that_follow_a_batch():
    assert turns("rr")[0].startswith("aaaabbbb")
    assert turns("mc")[0].startswith("aaaabbbb")
    for policy in ("fifo", "mm", "chain"):
        assert turns(policy)[0] == "abc" * 9


def test_minimum_memory_queues_a_quarter_of_minimum_cost_at_most():
    memory, cost = (study.measure(policy, 400_000, seed=1) for policy in ("mm", "mc"))
    assert 0 < memory["peak MB queued"] <= cost["peak MB queued"] / 4
    assert 0 < memory["mean MB queued"] <= memory["peak MB queued"]


def test_mcm_spares_memory_only_around_blocking_steps():
    pipeline = Pipeline()
    pipeline.read_rows(numbers(9)).named("simple").collect()
    pipeline.read_rows(numbers(9)).named("before").sort("n").collect()
    steps = pipeline.run("mcm").steps
    assert [steps[name].policy for name in ("simple", "before", "sort")] == ["mc", "mm", "mm"]


def test_the_adaptive_policy_switches_as_it_runs_and_names_its_favourite():
    order, report = turns("adaptive", rows=20_000, objectives={"memory": 1})
    assert "aaaabbbb" in order
    assert "abcabcabc" in order
    assert re.fullmatch(r"adaptive \(\w+ best\)", report.steps["collect"].policy)


def test_each_step_is_measured_and_shown():
    pipeline = Pipeline()
    pipeline.read_rows(numbers(700)).filter(col("key") < 2).named("keep").aggregate("key").collect()
    report = pipeline.run()
    keep = report.steps["keep"]
    assert (keep.rows_in, keep.rows_out, keep.selectivity) == (700, 200, 2 / 7)
    assert keep.rows_per_second == 700 / keep.seconds
    assert (report.rows_in, report.rows_out) == (700, 2)
    assert [step.subflow for step in report.steps.values()] == [1, 1, 2, 2]
    assert str(report).splitlines()[2].split()[:6] == ["keep", "1", "mm", "700", "200", "0.286"]


def test_independent_subflows_run_at_the_same_time():
    both_running = threading.Barrier(2, timeout=60)

    def rows():
        both_running.wait()
        yield {"n": 1}

    pipeline = Pipeline()
    collected = pipeline.read_rows(rows).join(pipeline.read_rows(rows), "n").collect()
    pipeline.run()
    assert list(collected) == [{"n": 1}]


def test_a_source_is_read_no_faster_than_its_rows_are_used():
    read, ahead = [0], []

    def rows():
        for read[0] in range(50_000):
            yield {"n": read[0]}

    pipeline = Pipeline()
    pipeline.read_rows(rows).for_each(lambda n: ahead.append(read[0] - n))
    pipeline.run("mc", queue_mb=8 * KB, batch_mb=KB)
    assert max(ahead) <= 1024


def test_a_step_with_large_results_takes_few_rows_at_a_time():
    pipeline, sizes = Pipeline(), []
    flow = pipeline.read_rows(numbers(2000)).derive(page=lambda: sizes.append(1) or "x" * 10_000)
    flow.for_each(lambda n: sizes.pop() if len(sizes) <= 64 else 1 / 0)
    assert pipeline.run(batch_mb=0.1).rows_out == 2000


@pytest.mark.parametrize("parallel", [1, 3])
def test_a_failing_step_names_itself_and_changes_nothing(tmp_path, parallel):
    database = sqlite3.connect(":memory:")
    database.executescript("CREATE TABLE t (n, key); INSERT INTO t VALUES (1, 1)")
    (tmp_path / "old.csv").write_text("as it was")
    pipeline = Pipeline()
    rows = pipeline.read_rows(numbers(20_000))
    rows.write_csv(tmp_path / "old.csv")
    rows.write_parquet(tmp_path / "new.parquet")
    rows.write_sql("t", database, replace=True)
    collected = rows.sort("n").derive(ratio=lambda n: 1 / (n - 15_000), parallel=parallel).collect()
    message = r"step 'derive ratio' failed on row 15,001 of its input \(columns 'n', 'key'\): ZeroDivisionError"
    with pytest.raises(StepFailed, match=message) as caught:
        pipeline.run(spill_folder=tmp_path)
    assert caught.value.step == "derive ratio"
    assert isinstance(caught.value.__cause__, ZeroDivisionError)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"old.csv": "as it was"}
    assert database.execute("SELECT * FROM t").fetchall() == [(1, 1)]
    with pytest.raises(InputError, match="no rows until"):
        list(collected)


def test_a_refused_insert_keeps_the_files_back(tmp_path):
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t (n, key UNIQUE)")
    pipeline = Pipeline()
    rows = pipeline.read_rows(numbers(9))
    rows.write_csv(tmp_path / "out.csv")
    rows.write_sql("t", database)
    with pytest.raises(StepFailed, match=r"step 'write t' failed: .*IntegrityError"):
        pipeline.run()
    assert not list(tmp_path.iterdir())
    assert database.execute("SELECT count(*) FROM t").fetchone() == (0,)


def test_a_failure_stops_the_other_subflows_and_closes_their_sources():
    started, closed = threading.Event(), threading.Event()

    def endless():
        try:
            while True:
                yield {"n": 1}
        finally:
            closed.set()

    pipeline = Pipeline()
    pipeline.read_rows(endless).for_each(lambda: started.set() or time.sleep(0.01))
    pipeline.read_rows(numbers(1)).for_each(lambda: started.wait(60) / 0)
    with pytest.raises(StepFailed, match="ZeroDivisionError"):
        pipeline.run()
    assert closed.wait(60)


@pytest.mark.parametrize(
    "slow_part",
    [
        "rows.for_each(lambda n: say(n) or time.sleep(0.1))",
        "rows.for_each(lambda n: say(n) or time.sleep(0.1)); pipeline.read_rows([{'a': 1}]).collect()",
        "rows.join(rows.filter(lambda n: say(n - 19_999) or 1), 'same').aggregate(rows='count').collect()",
    ],
    ids=["in a function", "in another thread", "in DuckDB"],
)
def test_ctrl_c_leaves_nothing_behind(tmp_path, slow_part):
    program = f"""
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
from airflow_etlsched.etl import Pipeline
def say(n):
    if n == 0:
        print("working", flush=True)
pipeline = Pipeline()
rows = pipeline.read_rows([{{"n": n, "same": 1}} for n in range(20_000)])
rows.write_csv("out.csv")
{slow_part}
pipeline.run(spill_folder=".")
"""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, **pipes) as job:
        assert job.stdout.readline() == "working\n"
        time.sleep(0.7)
        job.send_signal(signal.SIGINT)
        errors = job.communicate(timeout=120)[1]
    assert errors.endswith("KeyboardInterrupt\n")
    assert not os.listdir(tmp_path)


def test_the_next_run_removes_the_draft_of_a_killed_run_but_not_of_a_live_one(tmp_path):
    def run(function):
        pipeline = Pipeline()
        pipeline.read_rows(numbers(1)).filter(function).write_csv(tmp_path / "out[1].csv")
        pipeline.run()

    (tmp_path / ".out[1].csv.0123abcd.part").write_text("half")
    drafts = []
    run(lambda: run(lambda: True) or drafts.extend(tmp_path.glob(".*")))
    assert len(drafts) == 1
    assert os.listdir(tmp_path) == ["out[1].csv"]


def test_it_never_imports_airflow_and_streams_without_duckdb(tmp_path):
    program = """
import sys
sys.modules.update(airflow=None, duckdb=None)
from airflow_etlsched.etl import Pipeline, col
pipeline = Pipeline()
rows = pipeline.read_rows([{"n": 1}]).filter(col("n") > 0).derive(text=lambda n: str(n))
rows.write_csv("out.csv")
print(pipeline.run().rows_out, "pandas" in sys.modules)
rows.sort("n").collect()
pipeline.run()
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "1 False\n"
    assert "needs duckdb: install the `etl` extra" in done.stderr


def test_a_used_up_generator_does_not_empty_the_output(tmp_path):
    pipeline = Pipeline()
    pipeline.read_rows(iter(numbers(1))).write_csv(tmp_path / "out.csv")
    pipeline.run()
    with pytest.raises(StepFailed, match="an earlier run has used its iterator"):
        pipeline.run()
    assert (tmp_path / "out.csv").read_text() == "n,key\n0,0\n"


@pytest.mark.parametrize(
    ("build", "options", "message"),
    [
        (lambda rows: rows.filter(bool), {}, "nothing uses the rows of 'filter bool'"),
        (lambda rows: (rows.write_csv("a"), rows.write_parquet("./a")), {}, "two steps write"),
        (lambda rows: rows.union(Pipeline().read_rows([])), {}, "flows of one pipeline"),
        (lambda rows: [rows.collect() for _ in range(500)], {}, "may have 500 steps"),
        (lambda rows: rows.join(rows, "n", how="cross"), {}, "`how` must be one of"),
        (lambda rows: rows.aggregate("n", total="sum(n)"), {}, r"must be 'count' or \(column, function\)"),
        (lambda rows: rows.filter("n > 1"), {}, "must be a function"),
        (lambda rows: rows.filter(col("n") > 1 and col("n") < 5), {}, r"use &, \| and ~"),
        (
            lambda rows: rows.write_sql("t", "postgresql://me:secret@db"),
            {},
            "^(?!.*secret)give the id of an Airflow connection",
        ),
        (lambda rows: rows.collect(), {"policy": "fastest"}, "the policy must be one of"),
        (lambda rows: rows.collect(), {"policy": "adaptive", "objectives": {"speed": 1}}, "the objectives are"),
        (lambda rows: rows.collect(), {"queue_mb": 0}, "queue_mb must be a positive number"),
    ],
)
def test_mistakes_are_refused_before_any_row_moves(build, options, message):
    pipeline = Pipeline()
    with pytest.raises(InputError, match=message):
        build(pipeline.read_rows(partial(pytest.fail, "it was read")))
        pipeline.run(**options)
