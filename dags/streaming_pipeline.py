"""Pseudonymise 100,000 orders in Python and sum them by country, in bounded memory.

It needs nothing but the `etl` extra: the orders are made up, and the files go to a temporary folder.
"""

from __future__ import annotations

import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from airflow.sdk import dag, task

COUNTRIES = ("DE", "FR", "SE", "US")


def orders() -> Iterator[dict[str, object]]:
    for number in range(100_000):
        status = "void" if number % 5 == 0 else "paid"
        yield {"customer": number % 1000, "status": status, "quantity": number % 3 + 1, "cents": 250}


def pseudonym(email: str) -> str:
    return hashlib.sha256(email.encode()).hexdigest()


@dag(schedule=None, tags=["etlsched"])
def streaming_pipeline() -> None:
    @task(params={"etlsched": {"cost": "3s"}})
    def revenue_by_country() -> list[dict[str, object]]:
        from airflow_etlsched.etl import Pipeline, col  # here, so that parsing this file does not load Arrow

        pipeline = Pipeline()
        customers = pipeline.read_rows(
            {"customer": number, "email": f"{number}@example.com", "country": COUNTRIES[number % 4]}
            for number in range(1000)
        )
        paid = pipeline.read_rows(orders).filter(col("status") == "paid").derive(total=col("quantity") * col("cents"))
        joined = paid.join(customers, on="customer").derive(email=pseudonym)
        revenue = joined.aggregate("country", orders="count", cents=("total", "sum")).sort("country").collect()
        with tempfile.TemporaryDirectory() as folder:
            joined.write_parquet(Path(folder, "orders.parquet"))
            pipeline.run()  # logs each step's rows, selectivity and rate
        return list(revenue)

    revenue_by_country()


streaming_pipeline()
