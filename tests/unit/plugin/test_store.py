"""Rows that cannot be read, in a database in memory."""

import json
import time
import zlib
from datetime import UTC, datetime

import pytest
from airflow.models.dagrun import DagRun
from airflow.models.log import Log
from sqlalchemy import create_engine, select
from sqlalchemy.orm import Session

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.estimates.estimator import Estimator
from airflow_etlsched.estimates.memory import DagMemory
from airflow_etlsched.plugin.explain.doctor import _store_findings
from airflow_etlsched.plugin.history.learner import Learner
from airflow_etlsched.plugin.store import table
from airflow_etlsched.plugin.store.boosts import boost, read_boosts
from airflow_etlsched.plugin.store.objectives import read_objectives, set_objectives
from airflow_etlsched.plugin.sync.dag_cache import DagCache


def packed(value):
    return zlib.compress(json.dumps(value).encode())


NEWER = packed({"format": 2, "shape": "unknown"})
DAMAGED = [b"", b"not zlib", zlib.compress(b'{"cut'), packed([1]), packed({"format": "x"})]


@pytest.fixture
def session():
    engine = create_engine("sqlite://")
    for each in (table.TABLE, DagRun.__table__, Log.__table__):
        each.create(engine)
    with Session(engine) as session:
        yield session
    engine.dispose()


def put(session, kind, name, value):
    session.execute(table.TABLE.insert().values(kind=kind, name=name, value=value))


def stored(session, kind, name):
    return session.scalar(select(table.TABLE.c.value).filter_by(kind=kind, name=name))


@pytest.mark.parametrize("bad", [*DAMAGED, NEWER, packed({"dag_id": "d", "run_id": "x", "until": 9, "format": 2})])
def test_other_boosts_count_and_doctor_names_the_bad_one(session, bad):
    put(session, "boost", "1", bad)
    put(session, "boost", "2", packed({"dag_id": "d", "run_id": "r", "until": 9}))
    assert read_boosts(session, 0) == {("d", "r"): 9}
    (finding,) = _store_findings(session)
    assert "The boost row '1' of etlsched_store cannot be read" in finding.text


def test_boosting_leaves_a_newer_boost_alone(session):
    put(session, "presence", "scheduler", packed({"mode": "on", "policy": "default", "time": time.time()}))
    put(session, "boost", "1", NEWER)
    for number in (1, 2):
        run = {"id": number, "dag_id": "d", "run_id": f"r{number}", "state": "running", "run_type": "manual"}
        session.execute(DagRun.__table__.insert().values(**run, run_after=datetime.now(UTC), log_template_id=1))
    assert [each.run_id for each in boost(session, "d", "r2", 60, "me")] == ["r2"]
    with pytest.raises(InputError, match="a newer release stored a boost for run 'r1'"):
        boost(session, "d", "r1", 60, "me")
    assert stored(session, "boost", "1") == NEWER


@pytest.mark.parametrize(
    "bad",
    [
        *DAMAGED,
        NEWER,
        packed({"learned_until": 1e300}),
        packed({"tasks": {"t": {"durations": {"p": []}}}}),
        packed({"tasks": {"t": {"durations": {"p": [[0]]}}}}),
        packed({"tasks": {"t": {"counts": [-1]}}}),
    ],
)
def test_learning_goes_on_and_replaces_only_a_damaged_row(session, bad):
    put(session, "estimates", "bad", bad)
    put(session, "estimates", "good", packed({"runs": 3, "learned_until": 5}))
    learner = Learner(estimator := Estimator(), DagCache())
    learner.catch_up(session, ["bad", "good"])
    assert {name: memory.runs for name, memory in estimator.memory.dags.items()} == {"good": 3}
    assert ["estimates row 'bad'" in finding.text for finding in _store_findings(session)] == [True]
    estimator.memory.put("bad", learned := DagMemory(runs=1))
    learner._save(session, "bad")
    assert stored(session, "estimates", "bad") == (NEWER if bad == NEWER else zlib.compress(learned.encode(), 1))


@pytest.mark.parametrize("bad", [*DAMAGED, NEWER, packed({"weights": {"joy": 1}}), packed({"weights": {}})])
def test_objectives_can_be_set_whatever_was_stored(session, bad):
    put(session, "objectives", "scheduler", bad)
    assert read_objectives(session) is None
    set_objectives(session, {"memory": 1.0}, "me")
    assert read_objectives(session) == {"memory": 1.0}
    set_objectives(session, None, "me")
    assert read_objectives(session) is None
    assert stored(session, "objectives", "scheduler") == (NEWER if bad == NEWER else None)
