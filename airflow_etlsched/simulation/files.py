"""The shape of a scenario file, and reading one."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..core.errors import InputError
from ..core.model.dag import AIRFLOW_WEIGHT_RULES, DEFAULT_MAX_ACTIVE_TASKS, DEFAULT_PRIORITY

MAX_JSON_BYTES = 512 * 2**20
MAX_YAML_BYTES = 32 * 2**20

Count = Annotated[int, Meta(ge=1, le=2**31)]
Amount = Annotated[float, Meta(ge=0, le=1e12)]
Weight = Annotated[int, Meta(ge=-(2**31), le=2**31)]
Name = str | int  # `run_id: 1` is a name too


class Spec(Struct, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    pass


class PoolSpec(Spec):
    name: Name
    slots: Annotated[int, Meta(ge=-1, le=2**31)]  # -1 is unlimited, as in Airflow


class WaitSpec(Spec):
    dag_id: Name
    task_id: Name | None = None  # the whole run if left out


class RunWaitSpec(Spec):
    task_id: Name
    dag_id: Name
    run_id: Name
    target: Name


class TaskSpec(Spec):
    task_id: Name
    pool: Name = "default_pool"
    upstream: tuple[Name, ...] | Name | None = ()
    waits_for: tuple[WaitSpec, ...] | None = ()
    polls: bool = False
    sensor_timeout: float | str | None = None
    teardown_of: tuple[Name, ...] = ()
    weight_rule: str | None = None  # its DAG's if left out
    operator: str = ""
    measured: bool = False  # `cost` was observed, not declared, so under `learn` the policy is not told it
    pool_slots: Count = 1
    priority_weight: Weight = DEFAULT_PRIORITY
    max_active_tis_per_dag: Count | None = None
    max_active_tis_per_dagrun: Count | None = None
    # The hints: estimates.hints reads these, as it does for Airflow's params.
    cost: Any = None
    cost_per_row: Any = None
    rows: Any = None
    selectivity: Any = None
    transfer_cost: Any = None
    blocking: Any = None
    deadline: Any = None


class DagSpec(Spec):
    dag_id: Name
    tasks: Annotated[list[TaskSpec], Meta(min_length=1)]
    max_active_tasks: Count = DEFAULT_MAX_ACTIVE_TASKS
    max_active_runs: Count | None = None
    version_of: Name | None = None
    dagrun_timeout: float | str | None = None
    weight_rule: str = AIRFLOW_WEIGHT_RULES[0]


class RunSpec(Spec):
    dag_id: Name
    run_id: Name
    arrival: float | str = 0.0
    run_type: str = "scheduled"
    rows: Any = None
    duration_factor: dict[str, Amount] | None = None
    instances: dict[str, list[Amount]] | None = None  # a factor for each; none means that the task was skipped
    pauses: dict[str, Amount] | None = None  # seconds without a slot: deferred, rescheduled, or before a retry
    deadlines: dict[str, Annotated[float, Meta(ge=-1e12, le=1e12)]] | None = None
    waits_for: list[RunWaitSpec] | None = None
    weights: dict[str, Weight] | None = None  # effective ones that a strategy or a cluster policy has set
    alert: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None  # a deadline alert, in seconds after arrival
    observed: Amount | None = None  # the turnaround that it really had


class OverheadSpec(Spec):
    launch: float | str = 0.0  # from being chosen until it starts, holding its slots
    handover: float | str = 0.0  # from a task's end until its slots are free and its successors ready
    estimate: float | str = 0.0  # added to `launch` under a policy that needs to know how long a task takes


class ObjectivesSpec(Spec):
    at: float | str = 0.0
    turnaround: Amount = 0.0
    throughput: Amount = 0.0
    memory: Amount = 0.0
    lateness: Amount = 0.0


class ScenarioSpec(Spec):
    pools: list[PoolSpec]
    dags: list[DagSpec]
    runs: list[RunSpec]
    parallelism: Count | None = None
    overhead: OverheadSpec | None = None
    max_delay: Any = None
    learn: bool = False
    format: Annotated[int, Meta(ge=1, le=1)] | None = None
    objectives: list[ObjectivesSpec] | None = None


def read_spec(path: Path) -> ScenarioSpec:
    is_json = path.suffix.lower() == ".json"
    limit = MAX_JSON_BYTES if is_json else MAX_YAML_BYTES
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1) if not path.is_file() or path.stat().st_size <= limit else None
        if content is None or len(content) > limit:
            raise InputError(f"larger than the limit of {limit >> 20} MB for {'JSON' if is_json else 'YAML'}")
        text = content.decode("utf-8-sig")
    except OSError as error:
        raise InputError(error.strerror or str(error)) from None
    except UnicodeDecodeError:
        raise InputError("not UTF-8 text: save the file as UTF-8") from None
    if not text.strip():
        raise InputError("the file is empty")
    try:
        if is_json:
            with suppress(msgspec.DecodeError):
                return msgspec.json.decode(text, type=ScenarioSpec, strict=False)
            return spec_from(json.loads(text))  # slower, but can say where the fault is
        from .yaml_text import load_yaml  # importing PyYAML takes as long as simulating a small scenario

        return spec_from(load_yaml(text))
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg} (line {error.lineno})") from None
    except RecursionError:
        raise InputError("nested too deeply") from None
    except ValueError as error:  # ours, or a number of thousands of digits
        raise InputError(str(error).partition("; use sys.")[0]) from None


def spec_from(document: object) -> ScenarioSpec:
    try:
        return msgspec.convert(document, ScenarioSpec, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(_describe(error, document)) from None


_NAMED_BY = {
    "dags": ("DAG", "dag_id"),
    "tasks": ("task", "task_id"),
    "runs": ("run", "run_id"),
    "pools": ("pool", "name"),
}
_SPECS: dict[str, type[Spec]] = {
    "": ScenarioSpec,
    "dags": DagSpec,
    "tasks": TaskSpec,
    "runs": RunSpec,
    "pools": PoolSpec,
    "waits_for": WaitSpec,
    "overhead": OverheadSpec,
    "objectives": ObjectivesSpec,
}


def _describe(error: msgspec.ValidationError, document: Any) -> str:
    """Turn `$.dags[3].tasks[7]` into the names that the author knows."""
    message, _, path = str(error).partition(" - at `$")
    places, key = [], ""
    for key, index in re.findall(r"\.(\w+)(?:\[(\d+)\])?", path):
        try:
            document = document[key][int(index)] if index else document[key]
            kind, name = _NAMED_BY[key]
            places.append(f"{kind} {document[name]!r}")
        except (LookupError, TypeError):
            places.append(f"{key}[{index}]" if index else key)
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", message, re.DOTALL):
        close = get_close_matches(unknown[1].lower(), _SPECS.get(key, Spec).__struct_fields__, n=1)
        message = f"unknown key {unknown[1]!r}" + (f"; did you mean {close[0]!r}?" if close else "")
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", message):
        message = f"{missing[1]!r} is missing"
    elif not places:
        message = f"expected a mapping with pools, dags and runs ({message})"
    return f"{', '.join(places)}: {message}" if places else message
