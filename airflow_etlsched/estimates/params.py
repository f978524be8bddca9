"""Which of a task's `params` are hints.

All under the key `etlsched` are. A param that only shares a hint's name may mean something else, such as a price or a
call's timeout, so it moves a task or sets a deadline only if its value leaves no doubt.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..core.errors import InputError
from ..core.parsing import read_number, shown
from .hints import READERS, Hints, read_hints

NAMESPACE = "etlsched"
PARAM_NAMES = (NAMESPACE, *READERS)
SHORTEST_BARE_DEADLINE = 600.0  # seconds; a shorter one is as likely to be a call's timeout


def hints_from_params(
    own: Mapping[str, Any], of_dag: Mapping[str, Any], is_first: bool = True
) -> tuple[Hints, dict[str, str]]:
    """A task's hints, and why any was ignored. As in Airflow, `own` includes the DAG's params that it does not replace.

    A DAG's hints are its tasks' defaults, except `rows`, which only the tasks with no upstream (`is_first`) take.
    """
    problems: dict[str, str] = {}
    explicit = _namespace(of_dag, problems)
    bare = {key: own[key] for key in READERS if key in own}
    if not is_first:
        explicit.pop("rows", None)
        if "rows" in bare and bare["rows"] == of_dag.get("rows"):
            del bare["rows"]
    if own.get(NAMESPACE) != of_dag.get(NAMESPACE):
        explicit |= _namespace(own, problems)
    hints, unreadable = read_hints(bare | explicit)
    for key in sorted(bare.keys() - explicit.keys()):
        if _may_mean_something_else(key, bare[key], getattr(hints, key)):
            setattr(hints, key, None)
            problems[key] = f"{shown(bare[key])} may mean something else; if it is a hint, put it under {NAMESPACE!r}"
    return hints, problems | unreadable


def _namespace(params: Mapping[str, Any], problems: dict[str, str]) -> dict[str, Any]:
    given = params.get(NAMESPACE)
    if not isinstance(given, Mapping):
        if given is not None:
            problems[NAMESPACE] = f'{shown(given)} is not a mapping such as {{"cost": "5m"}}'
        return {}
    problems |= {str(key): f"the hints are {', '.join(READERS)}" for key in given if key not in READERS}
    return {key: value for key, value in given.items() if key in READERS}


def _may_mean_something_else(key: str, given: Any, hint: object) -> bool:
    if isinstance(hint, dict):
        return any(map(_has_no_unit, given.values()))
    return key == "deadline" and isinstance(hint, float) and (_has_no_unit(given) or hint < SHORTEST_BARE_DEADLINE)


def _has_no_unit(value: object) -> bool:
    try:
        read_number(value)
    except InputError:
        return False
    return True
