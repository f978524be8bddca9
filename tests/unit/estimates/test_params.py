from datetime import time

import pytest

from airflow_etlsched.estimates.hints import Hints
from airflow_etlsched.estimates.params import hints_from_params


def read(own, of_dag=None, is_first=True):
    return hints_from_params((of_dag or {}) | own, of_dag or {}, is_first)


@pytest.mark.parametrize(
    ("key", "value", "hint"),
    [
        ("cost", "5m", 300),
        ("cost", 2.5, 2.5),
        ("cost", {"fast": "20s", "slow": "1m"}, {"fast": 20, "slow": 60}),
        ("deadline", "06:00", time(6)),
        ("deadline", "2h", 7200),
        ("selectivity", 0.1, 0.1),
    ],
)
def test_a_bare_name_is_a_hint_where_it_is_harmless_or_unmistakable(key, value, hint):
    assert read({key: value}) == (Hints(**{key: hint}), {})


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("cost", {"gpu": 2.5, "cpu": 0.4}),
        ("cost", {"gpu": "2.5", "cpu": "1m"}),
        ("cost_per_row", {"gpu": 0.002, "cpu": 0.001}),
        ("deadline", 120),
        ("deadline", "3600"),
        ("deadline", "30s"),
    ],
)
def test_what_may_mean_something_else_moves_no_task_and_sets_no_deadline_unless_it_is_under_our_key(key, value):
    hints, problems = read({key: value})
    assert hints == Hints() and "put it under 'etlsched'" in problems[key]
    hints, problems = read({"etlsched": {key: value}})
    assert getattr(hints, key) and not problems


def test_our_key_outranks_a_bare_name_and_can_switch_it_off():
    own = {"cost": {"gpu": 2.5}, "deadline": "06:00", "etlsched": {"cost": "1m", "deadline": None}}
    assert read(own) == (Hints(cost=60), {})


def test_a_tasks_hints_add_to_its_dags():
    of_dag = {"etlsched": {"cost": "1m", "deadline": 90, "rows": 5}}
    assert read({"etlsched": {"cost": "2m"}}, of_dag) == (Hints(cost=120, deadline=90, rows=5), {})
    assert read({}, of_dag, is_first=False) == (Hints(cost=60, deadline=90), {})
    assert read({"etlsched": {"rows": 5}}, of_dag, is_first=False)[0].rows == 5
    assert read({}, {"rows": 5}, is_first=False) == (Hints(), {})


def test_a_mistake_under_our_key_is_named():
    assert "cost, cost_per_row" in read({"etlsched": {"cots": "1m"}})[1]["cots"]
    assert "not a mapping" in read({"etlsched": "5m"})[1]["etlsched"]
    assert "not a duration" in read({"etlsched": {"cost": "soon"}})[1]["cost"]
