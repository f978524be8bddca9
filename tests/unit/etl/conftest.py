import shutil
from functools import partial
from itertools import count

import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from airflow_etlsched.etl.diff import diff
from tests.live.conftest import postgres, require  # noqa: F401

from .helpers import execute


@pytest.fixture(scope="session")
def spark():
    require(shutil.which("java"), "Java")
    from airflow_etlsched.etl.diff.spark import session_for

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        # Tiny jobs never repay the optimising compiler, or generated code.
        patch.setenv("PYSPARK_SUBMIT_ARGS", "--driver-java-options=-XX:TieredStopAtLevel=1 pyspark-shell")
        session = session_for("spark")
    session.conf.set("spark.sql.shuffle.partitions", "2")
    session.conf.set("spark.sql.codegen.wholeStage", "false")
    session.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
    yield session
    session.stop()


@pytest.fixture(params=["duckdb", pytest.param("spark", marks=pytest.mark.live)])
def engine(request):
    if request.param == "spark":
        request.getfixturevalue("spark")
    return request.param


@pytest.fixture
def save(tmp_path):
    """Columns become Parquet, and text or bytes a CSV file. Anything else is a source already."""
    numbers = count()

    def write(content, name=None):
        if isinstance(content, dict | pa.Table):
            pq.write_table(pa.table(content), path := tmp_path / (name or f"{next(numbers)}.parquet"))
        elif isinstance(content, str | bytes):
            path = tmp_path / (name or f"{next(numbers)}.csv")
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            return content
        return path

    return write


@pytest.fixture
def compare(save, tmp_path):
    def run(old, new, key="id", **options):
        return diff(save(old), save(new), key=key, out=tmp_path / "out.parquet", **options)

    return run


@pytest.fixture
def address(postgres):  # noqa: F811
    """Of an empty PostgreSQL database."""
    url = postgres.url.replace("+psycopg2", "")
    execute(partial(psycopg.connect, url), "DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return url


@pytest.fixture
def pg(address):
    return partial(psycopg.connect, address)
