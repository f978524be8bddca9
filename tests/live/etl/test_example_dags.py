import shutil
from collections import Counter
from pathlib import Path

import pytest

from demo.sandbox import Sandbox

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with Sandbox(tmp_path_factory.mktemp("airflow")) as airflow:
        for name in ("chunked_extract", "streaming_pipeline"):
            shutil.copy(Path(__file__).parents[3] / "dags" / f"{name}.py", airflow.dags)
        airflow.run("airflow", "db", "migrate")
        yield airflow


def test_chunked_extract_gives_one_total_both_ways(airflow):
    output = airflow.run("airflow", "dags", "test", "chunked_extract").stdout
    assert output.count(f"Returned value was: {sum(number % 100 for number in range(5000))}") == 3
    assert len(airflow.sql("SELECT 1 FROM task_instance WHERE task_id = 'across_the_cluster.chunk'")) > 1


def test_streaming_pipeline_sums_by_country_and_shows_its_steps(airflow):
    output = airflow.run("airflow", "dags", "test", "streaming_pipeline").stdout
    cents = Counter()
    for number in range(100_000):
        cents[("DE", "FR", "SE", "US")[number % 4]] += 250 * (number % 3 + 1) * (number % 5 > 0)
    assert str([{"country": name, "orders": 20_000, "cents": total} for name, total in cents.items()]) in output
    assert any(line.split()[:6] == ["filter", "1", "mm", "100,000", "80,000", "0.800"] for line in output.splitlines())
