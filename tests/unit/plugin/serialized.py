"""DAGs as a scheduler gets them, and rows as our queries give them."""

import json
import os
from datetime import UTC, datetime
from itertools import count
from types import SimpleNamespace
from unittest.mock import patch

from airflow import settings
from airflow.providers.standard.operators.bash import BashOperator
from airflow.serialization.serialized_objects import DagSerialization

from airflow_etlsched.estimates.estimator import Estimator
from airflow_etlsched.plugin.sync.dags import read_dag
from airflow_etlsched.plugin.sync.run_view import Rules, RunRows, view_run

OURS = {"AIRFLOW__CORE__EXECUTOR": "airflow_etlsched.LocalExecutor"}
NOW = 1_800_000_000.0
_ids = count(1)


def bash(task_id, cost=None, **options):
    return BashOperator(task_id=task_id, bash_command="true", params={"etlsched": {"cost": cost}}, **options)


def serialize(dag, environment=OURS):
    with patch.dict(os.environ, environment):
        for task in dag.tasks:
            settings.task_policy(task)
    return json.dumps(DagSerialization.to_dict(dag), sort_keys=True)


def blueprint_of(dag, environment=OURS):
    return read_dag(DagSerialization.from_dict(json.loads(serialize(dag, environment))))


def at(seconds):
    """From now."""
    return None if seconds is None else datetime.fromtimestamp(NOW + seconds, UTC)


def row(task_id, state=None, since=None, queued=None, started=None, resumed=None, **columns):
    times = {"since": at(since), "queued": at(queued), "started": at(started), "resumed": at(resumed)}
    usual = {"pool": "default_pool", "queue": "default", "pool_slots": 1, "priority_weight": 1, "map_index": -1}
    return SimpleNamespace(
        id=next(_ids), task_id=task_id, state=state, **times, **usual | {"next_method": None} | columns
    )


def view_of(blueprint, rows, first_pokes=None, is_ours=lambda row: True, **columns):
    number = next(_ids)
    header = {"id": number, "run_id": f"r{number}", "logical_date": None, "max_active_runs": 16}
    header |= dict.fromkeys(("run_after", "queued_at", "start_date"), at(-1000))
    header |= dict.fromkeys(("backfill", "scheduled", "paused", "previous_queued_at", "previous_end_date"))
    source = RunRows(SimpleNamespace(**header | columns), rows, first_pokes=first_pokes or {})
    return view_run(source, blueprint, Estimator().dag(blueprint), Rules(NOW, 5.0, True, is_ours, {}, ()))
