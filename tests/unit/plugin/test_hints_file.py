import json
import os
from datetime import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from airflow.configuration import AIRFLOW_HOME
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.serialization.serialized_objects import DagSerialization

from airflow_etlsched.estimates.hints import Hints
from airflow_etlsched.plugin.settings import hints_path
from airflow_etlsched.plugin.sync import dag_cache, hints_file
from airflow_etlsched.plugin.sync.dag_cache import DagCache

from .serialized import bash, serialize

OPTION = "AIRFLOW__ETLSCHED__HINTS_FILE"
GOOD = "- hints: {cost: 5m}\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv(OPTION, str(tmp_path / "hints.yaml"))
    monkeypatch.setattr(dag_cache, "HINTS_CHECK_SECONDS", 0.0)
    return tmp_path / "hints.yaml"


@pytest.fixture
def warnings(monkeypatch):
    found = []
    monkeypatch.setattr(hints_file.log, "warning", lambda text, *values: found.append(text % values))
    return found


def read(cache=None, dag_id="dbt_sales", **options):
    with DAG(dag_id, **options) as dag:
        bash("first") >> bash("own", "1m") >> BashOperator.partial(task_id="mapped").expand(bash_command=["a"])
    model = SimpleNamespace(dag=DagSerialization.from_dict(json.loads(serialize(dag))), dag_hash="", dag_id=dag_id)
    return (cache or DagCache()).version(Mock(scalar=lambda query: model), dag_id)


def each(blueprint, hint="cost"):
    return [getattr(blueprint.by_id[name].hints, hint) for name in ("first", "own", "mapped")]


@pytest.mark.parametrize(
    ("selectors", "costs"),
    [
        ("", [300, 60, 300]),
        ("dag: dbt_*,", [300, 60, 300]),
        ("dag: dbt,", [None, 60, None]),
        ("dag: DBT_*,", [None, 60, None]),
        ("task: m*,", [None, 60, 300]),
        ("tag: 2027, task: first,", [300, 60, None]),
        ("tag: other, dag: dbt_*,", [None, 60, None]),
    ],
)
def test_a_rule_gives_hints_to_the_tasks_that_match_all_of_it_and_have_none(file, selectors, costs):
    file.write_text(f"- {{{selectors} hints: {{cost: 5m}}}}")
    assert each(read(tags=["2027"])) == costs


def test_each_hint_comes_from_the_dag_or_else_the_last_rule(file):
    file.write_text(
        "- hints: {cost: 5m, deadline: 18:30, selectivity: 0.1, blocking: yes}\n"
        "- {task: mapped, hints: {cost: {a: 1m, b: 2m}, deadline: null}}\n"
    )
    blueprint = read(params={"etlsched": {"selectivity": 0}})
    assert blueprint.by_id["own"].hints == Hints(cost=60, selectivity=0, blocking=True, deadline=time(18, 30))
    assert blueprint.by_id["mapped"].hints == Hints(cost={"a": 60, "b": 120}, selectivity=0, blocking=True)
    assert blueprint.by_id["own"].task.blocking
    assert blueprint.from_file["own"] == {"deadline": 1, "blocking": 1}
    assert blueprint.from_file["mapped"] == {"cost": 2, "blocking": 1}


def test_rows_go_to_the_first_tasks_unless_the_rule_names_tasks(file):
    file.write_text("- hints: {rows: 10}\n- {task: mapped, hints: {rows: 2e3}}")
    assert each(read(), "rows") == [10, None, 2000]


def test_a_change_reads_again_only_the_dags_that_it_touches(file):
    file.write_text(GOOD)
    cache = DagCache()
    sales, other = read(cache), read(cache, "other")
    assert read(cache) is sales
    file.write_text("# a comment\n" + GOOD + "- {dag: dbt_*, hints: {cost: 1h}}")
    assert each(read(cache)) == [3600, 60, 3600]
    assert read(cache, "other") is other
    file.write_text("# nothing\n")
    assert each(read(cache)) == [None, 60, None]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (b"- dag: a\n  task: *.run\n", "line 2: not valid YAML"),
        (b"- dag: a\n  dag: b\n", "line 2: key 'dag' is given twice"),
        (b"\ndag: a\n", "line 2: expected a list"),
        (b"- hints: {}\n- a\n", "line 2: expected a rule"),
        (b"- &a [*a]\n", "line 1: expected a rule"),
        (b"- hints: {}\n  tsak: a\n", "line 2: unknown key 'tsak'"),
        (b"- hints: {}\n  tag: [a, b]\n", "line 2: tag must be one name"),
        (b"- hints: {}\n  dag:\n", "line 2: dag must be one name"),
        (b"- hints: {}\n- dag: a\n", "line 2: a rule needs hints"),
        (b"- hints:\n    cost: 1m\n    dealine: 1h\n", "line 3: unknown hint 'dealine'"),
        (b"- dag: a\n  hints:\n    cost: soon\n", "line 3: hint 'cost': 'soon' is not a duration"),
        (b"- dag: a\n  hints:\n    <<: {cost: soon}\n", "line 2: hint 'cost'"),
        (b"\n# caf\xe9\n", "line 2: not UTF-8"),
        pytest.param(b"[" * 100, "nested deeper", id="deep"),
        pytest.param(b" " * 1_000_001, "larger than", id="large"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_is_reported_once_and_the_last_good_one_stays(file, warnings, bad, message):
    file.write_text(GOOD)
    cache = DagCache()
    before = read(cache)
    file.write_bytes(bad) if bad else file.unlink()
    assert read(cache) is before
    assert each(read()) == [300, 60, 300]
    assert [message in warning and "stays in force" in warning for warning in warnings] == [True]
    file.write_text("- hints: {cost: 10m}")
    assert each(read(cache)) == [600, 60, 600]


def test_a_pipe_is_not_read(file, warnings):
    os.mkfifo(file)
    assert each(read()) == [None, 60, None]
    assert warnings == [f"etlsched: hints_file {file}: not a regular file; it gives no hints"]


def test_a_relative_path_starts_at_airflows_home(monkeypatch):
    monkeypatch.setenv(OPTION, "config/hints.yaml")
    assert hints_path() == Path(AIRFLOW_HOME) / "config" / "hints.yaml"
    monkeypatch.delenv(OPTION)
    assert hints_path() is None
