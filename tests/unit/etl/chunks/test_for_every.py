import itertools
import os
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from collections import namedtuple
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from airflow_etlsched.etl import CsvFile, InputError, Query, RowFailed, for_every

Point = namedtuple("Point", "x y")


def test_results_come_in_the_order_of_the_rows(workers):
    def slow_at_first(number):
        time.sleep(0.02 if number < 2 else 0)
        return number * 2

    assert for_every(iter(range(5000)), slow_at_first, **workers) == list(range(0, 10_000, 2))
    assert for_every([], slow_at_first, **workers) == []


@pytest.mark.parametrize(
    ("row", "work", "result"),
    [
        ({"a": 1, "b": 2, "unused": 3}, lambda b, a: (a, b), (1, 2)),
        ({"Order ID": 7}, lambda order_id: order_id, 7),
        ({"a": 1}, lambda row: row, {"a": 1}),
        ({"a": 1, "c": 3}, lambda a, b=2, c=0: (a, b, c), (1, 2, 3)),
        ({"a": 1, "b": 2}, lambda a, **rest: rest, {"b": 2}),
        ({"a": 1, "b": 2}, partial(lambda a, b: (a, b), b="fixed"), (1, "fixed")),
        ({"a": 1}, len, 1),
        ({"a": 1}, str, "{'a': 1}"),
        ((1, 2), lambda a, b: a - b, -1),
        ((1, 2), lambda row: row, (1, 2)),
        (Point(1, 2), lambda y: y, 2),
        ([1, 2], sum, 3),
        ("text", str.upper, "TEXT"),
    ],
)
def test_a_rows_fields_are_the_parameters(row, work, result):
    assert for_every([row], work) == [result]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rows.csv", "code,n\n007,1\n008,2\n"),
        ("rows.CSV", "\ufeffCode;N\r\n007;1\r\n\r\n008;2\r\n;\r\n"),
        ("rows.tsv", "code\tn\n007\t1\n008\t2"),
        ("rows.jsonl", '\ufeff{"code": "007"}\r\n\r\n{"code": "008"}'),
        ("rows.txt", "\ufeff007\r\n  \r\n008 \r\n"),
    ],
)
def test_files(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert for_every(tmp_path / name, lambda code: code) == ["007", "008"]


def test_typed_files_tables_and_queries(tmp_path, workers):
    table = pa.table({"n": [1, 2]})
    pq.write_table(table, tmp_path / "rows.parquet")
    (tmp_path / "rows.dat").write_text("n\n1\n2\n")
    query = Query("SELECT ? AS n UNION SELECT 2", partial(sqlite3.connect, ":memory:"), [1])
    for rows in (str(tmp_path / "rows.parquet"), CsvFile(tmp_path / "rows.dat", types={"n": int}), table, query):
        assert for_every(rows, lambda n: n + 1, **workers) == [2, 3]


def test_a_generator_that_reuses_its_dict(workers):
    def rows():
        row = {}
        for row["n"] in range(100):
            yield row

    assert for_every(rows(), lambda n: n, **workers) == list(range(100))


def test_a_free_worker_takes_the_next_row():
    others_done = threading.Event()

    def work(number):
        if number == 49:
            others_done.set()
        return others_done.wait(60) if number == 0 else True

    assert all(for_every(range(50), work, parallel=2))


def test_rows_that_turn_slow_are_handed_back_to_the_other_workers():
    def work(number):
        time.sleep(0.05 if 3000 <= number < 3020 else 0)
        return threading.get_ident()

    assert len(set(for_every(range(6000), work, parallel=2)[3000:3020])) == 2


def test_until_ends_an_endless_input(workers):
    assert for_every(itertools.count(), lambda n: n, until=lambda n: n >= 1000, **workers) == list(range(1001))


def test_one_worker_runs_nothing_past_until():
    done = []
    for_every(range(10_000), done.append, until=lambda: len(done) == 500)
    assert done == list(range(500))


def test_a_failure_past_until_does_not_count():
    failed = threading.Event()

    def page(number):
        if number == 1:
            failed.set()
            raise KeyError("no such page")
        return failed.wait(60)

    assert for_every(range(5), page, until=bool, parallel=2) == [True]


@pytest.mark.parametrize("setup", [None, partial(time.sleep, 0.05)])
def test_the_pause_spaces_out_the_starts(workers, setup):
    began = time.monotonic()
    starts = sorted(for_every(range(5), lambda *_: time.monotonic(), pause=0.03, setup=setup, **workers))
    assert all(start - began >= 0.03 * number for number, start in enumerate(starts))


def test_scratch_folders_last_until_the_reduce_is_done(workers):
    def work(number, scratch):
        assert not list(scratch.iterdir())
        (scratch / "part").write_text(str(number))
        return scratch / "part"

    parts = for_every(range(12), work, scratch=True, reduce=lambda paths: {p: p.read_text() for p in paths}, **workers)
    assert list(parts.values()) == [str(number) for number in range(12)]
    assert not any(path.parent.parent.exists() for path in parts)


def test_every_row_is_done_whatever_reduce_reads():
    done = []
    assert for_every(range(100), lambda n: done.append(n) or n, reduce=next) == 0
    assert len(done) == 100
    assert for_every(range(3), str, reduce=partial(map, int)) == [0, 1, 2]


def test_reduce_cannot_swallow_a_failure():
    def forgiving(results):
        try:
            return list(results)
        except RowFailed:
            return []

    with pytest.raises(RowFailed):
        for_every([1, 0], lambda n: 1 / n, reduce=forgiving)


def test_fixed_chunks_hold_consecutive_rows(workers, diary):
    def setup():
        rows = []
        yield rows
        diary.note(*rows)

    for_every(range(8), list.append, setup=setup, chunk_size=3, **workers)
    assert sorted(diary.lines()) == ["0 1 2", "3 4 5", "6 7"]


def test_a_dear_setup_is_paid_once_for_each_worker(workers, diary):
    def setup():
        diary.note("setup")
        time.sleep(0.3)

    assert for_every(range(2000), lambda _, n: n, setup=setup, reduce=sum, **workers) == sum(range(2000))
    assert len(diary.lines()) < 2 * workers.get("parallel", 1)  # on a busy machine, one may come back for a remainder


def test_a_chunk_ends_before_its_time_limit(workers):
    def setup():
        time.sleep(0.05)
        return []

    def work(rows, number):
        time.sleep(0.02)
        rows.append(number)
        return len(rows)

    assert max(for_every(range(45), work, setup=setup, chunk_limit=0.2, **workers)) <= (0.2 - 0.05) / 0.02


def test_batched_work_gets_every_row_once(workers):
    batches = for_every(iter(range(3000)), lambda rows: rows, batched=True, **workers)
    assert list(itertools.chain(*batches)) == list(range(3000))
    assert for_every(range(5), sum, batched=True, chunk_size=2, **workers) == [1, 5, 4]


def test_the_first_failed_row_is_named(workers):
    rows = [{"id": number, "divisor": number % 700} for number in range(1, 3000)]
    with pytest.raises(RowFailed, match=r"row 700 \(columns 'id', 'divisor'\): ZeroDivisionError") as caught:
        for_every(rows, lambda divisor: 1 / divisor, **workers)
    assert (caught.value.index, caught.value.row) == (699, rows[699])
    assert isinstance(caught.value.__cause__, ZeroDivisionError)


def test_a_failed_setup_or_commit_is_named(workers):
    def refusing_to_commit():
        yield
        raise OSError("commit refused")

    with pytest.raises(RowFailed, match="the setup of the chunk from row 1 on failed: ZeroDivisionError"):
        for_every(range(9), print, setup=lambda: 1 / 0, **workers)
    with pytest.raises(RowFailed, match="the teardown of the chunk from row 1 on failed: OSError: commit refused"):
        for_every(range(9), lambda _, n: n, setup=refusing_to_commit, **workers)


def test_an_error_in_the_input_comes_after_the_rows_before_it(tmp_path, workers, diary):
    (tmp_path / "rows.jsonl").write_text("1\n2\n{oops\n4\n")
    with pytest.raises(InputError, match="line 3 is not one JSON value"):
        for_every(tmp_path / "rows.jsonl", diary.note, **workers)
    assert diary.numbers() == [1, 2]


@pytest.mark.parametrize(
    ("die", "message"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "was killed by signal 9"),
        (lambda: os._exit(3), "exited with code 3"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: time.sleep(3) or os._exit(0) if not os.fork() else os._exit(4), "exited with code 4"),
    ],
    ids=["killed", "exited", "sys.exit", "leaving a child"],
)
def test_a_dead_worker_fails_the_job_and_names_its_row(die, message):
    with pytest.raises(RowFailed, match=rf"row 778 \(of type int\): .*{message}"):
        for_every(range(2000), lambda n: die() if n == 777 else n, parallel=2, processes=True)


def test_what_cannot_leave_a_process_is_named():
    class Unpicklable(Exception):
        pass

    def fail(number):
        raise Unpicklable("the reason")

    with pytest.raises(RowFailed, match=r"row 31 \(of type int\): InputError: its result cannot leave its process"):
        for_every(range(50), lambda n: threading.Lock() if n == 30 else n, processes=True)
    with pytest.raises(RowFailed, match="Unpicklable: the reason"):
        for_every(range(3), fail, processes=True)


def test_ctrl_c_rolls_back_the_open_chunks(workers, diary):
    program = f"""
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
from airflow_etlsched.etl import for_every
def setup():
    try:
        yield
        print("committed", flush=True)
    except BaseException:
        print("rolled back", flush=True)
        raise
def work(_, number):
    if number == 1:
        print("working", flush=True)
    time.sleep(0.01)
for_every(range(10_000), work, setup=setup, chunk_size=10_000, **{workers})
"""
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as job:
        assert job.stdout.readline() == "working\n"
        job.send_signal(signal.SIGINT)
        output, errors = job.communicate(timeout=60)
    assert output == "rolled back\n"
    assert errors.endswith("KeyboardInterrupt\n")


@given(
    rows=st.integers(0, 60),
    fails=st.sets(st.integers(0, 80), max_size=2),
    stops=st.sets(st.integers(0, 80), max_size=2),
    parallel=st.integers(1, 4),
    chunk_size=st.none() | st.integers(1, 20),
)
def test_the_outcome_is_that_of_a_plain_loop(rows, fails, stops, parallel, chunk_size):
    def work(_, number):
        return 1 // (number not in fails) * number

    job = partial(for_every, range(rows), work, setup=list, until=stops.__contains__, chunk_size=chunk_size)
    if min(fails, default=99) < rows and min(fails) <= min(stops, default=99):
        with pytest.raises(RowFailed) as caught:
            job(parallel=parallel)
        assert caught.value.index == min(fails)
    else:
        assert job(parallel=parallel) == list(range(min(rows, min(stops, default=99) + 1)))


async def asynchronous(row):
    pass


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"parallel": 0}, "parallel must be a whole number from 1 to 256"),
        ({"chunk_size": 1.5}, "chunk_size must be a whole number"),
        ({"pause": "soon"}, "pause: 'soon' is not a duration"),
        ({"rows": "SELECT 1"}, "For SQL use Database"),
        ({"rows": {"a": 1}}, "pass its keys"),
        ({"reduce": lambda total, result: total}, "reduce must take one argument"),
        ({"rows": 5}, "must be an iterable"),
        ({"work": asynchronous}, "async function"),
        ({"work": lambda row: (yield)}, "generator function"),
        ({"scratch": True}, "needs a parameter named 'scratch'"),
    ],
)
def test_bad_options_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        for_every(**{"rows": [1], "work": lambda row: row, **arguments})


def test_a_misspelt_parameter_is_not_given_the_whole_row():
    with pytest.raises(RowFailed, match="parameter 'nmae', but the row's fields are 'name'"):
        for_every([{"name": "x"}], lambda nmae: nmae)


def test_it_needs_neither_airflow_nor_the_extra_and_says_what_does():
    program = """
import sys
sys.modules.update(airflow=None, pyarrow=None, duckdb=None)
from airflow_etlsched.etl import for_every
print(for_every([1, 2], str, parallel=2))
from airflow_etlsched.etl import Pipeline
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "['1', '2']\n"
    assert "Pipeline needs pyarrow: install the `etl` extra" in done.stderr
