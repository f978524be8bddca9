"""Fetch 5,000 customers from a source that is slow to log in to, first in one task and then across the cluster.

It needs nothing but the `etl` extra: the source is made up.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

from airflow.sdk import dag, task

from airflow_etlsched.etl import for_every, for_every_group


def customers() -> Iterator[dict[str, int]]:
    return ({"customer_id": number} for number in range(5000))


def log_in() -> Iterator[str]:
    """Once for each chunk. What follows the `yield` would commit or log out."""
    time.sleep(0.05)
    yield "session"


def fetch_balance(session: str, customer_id: int) -> int:
    time.sleep(0.001)
    return customer_id % 100


@dag(schedule=None, default_args={"retries": 2}, tags=["etlsched"])
def chunked_extract() -> None:
    @task(params={"etlsched": {"cost": "3s"}})
    def in_one_task() -> int:
        return for_every(customers(), fetch_balance, setup=log_in, parallel=4, reduce=sum, progress=True)

    across_the_cluster = for_every_group(
        customers,
        fetch_balance,
        group_id="across_the_cluster",
        setup=log_in,
        parallel=4,
        chunk_limit="20m",
        reduce=sum,
        params={"etlsched": {"cost": "1s", "cost_per_row": 0.001}},
    )

    @task
    def compare(first: int, second: int) -> int:
        if first != second:
            raise ValueError(f"the totals differ: {first} and {second}")
        return first

    compare(in_one_task(), across_the_cluster.output)


chunked_extract()
