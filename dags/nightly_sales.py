"""A nightly load whose durations follow its row counts, and that is wanted by 06:00 in Paris.

Trigger it with `{"rows": 50000000}` in its conf and it is planned as the larger job that it is.
"""

from __future__ import annotations

import time

import pendulum
from airflow.sdk import dag, task

from airflow_etlsched import report_rows


def process(rows: int, rows_per_second: int, selectivity: float = 1.0) -> int:
    """Stands in for the real work."""
    time.sleep(rows / rows_per_second)
    report_rows(rows_in=rows, rows_out=round(rows * selectivity))
    return round(rows * selectivity)


@dag(schedule="0 2 * * *", start_date=pendulum.datetime(2027, 1, 1, tz="Europe/Paris"), tags=["etlsched"])
def nightly_sales() -> None:
    @task(params={"rows": 2_000_000, "etlsched": {"cost": "2s", "cost_per_row": 1e-5}})
    def extract_orders(params: dict[str, int] | None = None) -> int:
        return process(params["rows"] if params else 0, 100_000)

    @task(params={"etlsched": {"cost": "5s"}})
    def extract_customers() -> int:
        return process(50_000, 10_000)

    @task(params={"etlsched": {"cost_per_row": 5e-6, "selectivity": 0.1}})
    def keep_completed(orders: int) -> int:
        return process(orders, 200_000, selectivity=0.1)

    @task(pool_slots=4, params={"etlsched": {"cost_per_row": 4e-5, "blocking": True}})
    def join(orders: int, customers: int) -> int:
        return process(orders + customers, 25_000)

    @task(params={"etlsched": {"cost": "10s", "blocking": True, "deadline": "06:00"}})
    def publish(sales: int) -> None:
        process(sales, 25_000)

    publish(join(keep_completed(extract_orders()), extract_customers()))


nightly_sales()
