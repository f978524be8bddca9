"""Sizes are checked against made-up timings: real ones belong in the benchmark."""

import heapq
import math

import pytest

from airflow_etlsched.estimates.series import CostLine
from airflow_etlsched.etl.chunks.sizing import BatchTimings, count_tasks


def simulate_batches(rows, setup, rate, workers, limit=math.inf):
    """When the last batch ends, and how long the longest took."""
    timings, busy, now, longest = BatchTimings(), [], 0.0, 0.0
    while rows or busy:
        while rows and len(busy) < workers:
            share = timings.fair_share(rows, [(size, now - began) for _, size, began in busy], workers)
            size = min(timings.piece(limit)[0], share, rows)
            rows -= size
            heapq.heappush(busy, (now + setup + size * rate, size, now))
        now, size, began = heapq.heappop(busy)
        timings.add(size, now - began)
        longest = max(longest, now - began)
    return now, longest


@pytest.mark.parametrize("workers", [1, 4, 16])
def test_batches_of_the_texts_example_end_near_the_ideal(workers):
    seconds, _ = simulate_batches(10_000, 20, 10, workers)
    assert seconds <= 1.1 * (20 + 10_000 * 10 / workers)
    assert seconds <= 10_000 * 30 / workers / 2.5


@pytest.mark.parametrize(("setup", "rate"), [(20, 10), (600, 1), (0, 100)])
def test_batches_keep_to_their_time_limit_and_use_most_of_it(setup, rate):
    _, longest = simulate_batches(10_000, setup, rate, 4, limit=900)
    assert longest <= 900
    assert longest >= 600 or not setup


@pytest.mark.parametrize(
    ("rows", "line", "limit", "tasks"),
    [
        (10_000, CostLine(20, 10), math.inf, 128),  # 16 waves, each with a setup of 3%
        (10_000, CostLine(20, 0.01), math.inf, 8),  # one wave: the setup is all that counts
        (1000, CostLine(0, 0.001), math.inf, 1),  # less work than starting a task
        (10_000, CostLine(20, 10), 300, 456),
        (1_000_000, CostLine(20, 10), 300, 1024),
        (3, CostLine(0, 1000), math.inf, 3),
        (0, CostLine(0, 0), math.inf, 1),
    ],
)
def test_the_number_of_mapped_tasks(rows, line, limit, tasks):
    assert count_tasks(rows, line, parallel=8, limit=limit, most=1024) == tasks
