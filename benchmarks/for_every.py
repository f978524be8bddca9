"""`python -m benchmarks.for_every [chunks] [overhead] [memory]`: the figures in docs/for-every.md."""

from __future__ import annotations

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from airflow_etlsched.etl import for_every
from airflow_etlsched.report.terminal import print_table

WORKERS = 8
# Name, rows, and seconds of setup and of a row. The first is 10,000 rows of 20 s + 10 s, 5,000 times faster.
SHAPES = [("the text's", 10_000, 0.004, 0.002), ("dear setup", 400, 0.2, 0.01), ("few rows", 100, 0.2, 0.1)]
ITEMS = 1_000_000


def timed(run: Callable[[], object]) -> float:
    began = time.perf_counter()
    run()
    return time.perf_counter() - began


def cpu_seconds(run: Callable[[], object]) -> float:
    began = sum(os.times()[:4])
    run()
    return sum(os.times()[:4]) - began


def compare_chunking(name: str, rows: int, setup: float, row: float) -> list[list[str]]:
    def each(_: object, number: int) -> None:
        time.sleep(row)

    def batch(numbers: list[int]) -> None:
        time.sleep(setup + row * len(numbers))

    # A sleep lasts longer than it is asked to, which is no overhead of ours.
    late = timed(lambda: [time.sleep(0.002) for _ in range(200)]) / 200 - 0.002
    job = partial(for_every, parallel=WORKERS, setup=partial(time.sleep, setup))
    one_each = timed(lambda: job(range(rows), each, chunk_size=1))
    per_worker = -(-rows // WORKERS)
    ways = {
        "threads": (lambda: job(range(rows), each), late),
        "processes": (lambda: job(range(rows), each, processes=True), late),
        "a generator": (lambda: job(iter(range(rows)), each), late),
        "batched": (lambda: for_every(range(rows), batch, parallel=WORKERS, batched=True), 0.0),
    }
    table = []
    for way, (run, extra) in ways.items():
        seconds, ideal = timed(run), setup + per_worker * (row + extra)
        table.append([name, way, f"{seconds:.2f}", f"{one_each / seconds:.1f}x", f"{seconds / ideal - 1:+.1%}"])
    return table


def chunks() -> None:
    table = [line for shape in SHAPES for line in compare_chunking(*shape)]
    print_table(["shape", "way", "seconds", "against one piece a row", "against ideal"], table, left=(0, 1))


def nothing(id: int, name: str) -> int:
    return id


def nothing_from(row: dict[str, object]) -> object:
    return row["id"]


def overhead() -> None:
    rows = [{"id": number, "name": f"customer {number}"} for number in range(ITEMS)]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as threads:

        def with_a_pool() -> None:
            with multiprocessing.Pool(2) as pool:
                pool.map(nothing_from, rows)

        ways = {
            "for_every": lambda: for_every(rows, nothing),
            "for_every, 2 threads": lambda: for_every(rows, nothing, parallel=2),
            "for_every, 2 processes": lambda: for_every(rows, nothing, parallel=2, processes=True),
            "for_every, 2 threads, saved progress": lambda: for_every(rows, nothing, parallel=2, progress=folder),
            "for_every, 2 processes, saved progress, until": lambda: for_every(
                rows, nothing, parallel=2, processes=True, progress=folder, until=lambda id: id < 0
            ),
            "multiprocessing.Pool(2).map": with_a_pool,
            "ThreadPoolExecutor(2).map": lambda: list(threads.map(nothing_from, rows)),
        }
        table = [[way, f"{cpu_seconds(run) / ITEMS * 1e6:.1f}"] for way, run in ways.items()]
    print_table(["a million rows of two fields", "CPU microseconds a row"], table)


def memory() -> None:
    program = (
        "import sys, tempfile; from airflow_etlsched.etl import for_every\n"
        "with tempfile.TemporaryDirectory() as folder:\n"
        "    rows = ({'id': n} for n in range(int(sys.argv[1])))\n"
        "    for_every(rows, lambda id: id, parallel=2, reduce=sum, progress=folder)\n"
        "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    )
    peaks = {n: int(subprocess.check_output([sys.executable, "-c", program, str(n)])) for n in (ITEMS, 10 * ITEMS)}
    print_table(["rows from a generator", "peak MB"], ([f"{n:,}", peak >> 10] for n, peak in peaks.items()))


if __name__ == "__main__":
    parts = {"chunks": chunks, "overhead": overhead, "memory": memory}
    for part in sys.argv[1:] or parts:
        parts[part]()
