"""Rows flow down a DAG through each task's selectivity."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from ..core.errors import InputError
from ..core.model.dag import dependency_order
from ..core.parsing import MAX_NUMBER, read_number
from .blueprint import Blueprint
from .memory import TaskMemory
from .series import typical


@dataclass(slots=True)
class RowCounts:
    """Rows by task id: those known of one run, or those expected."""

    rows_in: dict[str, float] = field(default_factory=dict)
    rows_out: dict[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.rows_in or self.rows_out)


def flow_rows(blueprint: Blueprint, known: RowCounts, learned: Mapping[str, TaskMemory]) -> RowCounts:
    """What is known of the run comes first, then history, then hints. Tasks that no rows reach are left out."""
    hints = {outline.task.task_id: outline.hints for outline in blueprint.outlines}
    flow = RowCounts(dict(known.rows_in), dict(known.rows_out))
    if not known and not learned and all(each.rows is None for each in hints.values()):
        return flow
    for task in dependency_order([outline.task for outline in blueprint.outlines]):
        name, past = task.task_id, learned.get(task.task_id)
        rows = flow.rows_in.get(name)
        if rows is None:
            inputs = [flow.rows_out[other] for other in dict.fromkeys(task.upstream) if other in flow.rows_out]
            if inputs and hints[name].rows is None:
                rows = min(sum(inputs), MAX_NUMBER)
            else:
                rows = typical(past.rows_in) if past and past.rows_in else hints[name].rows
        if rows is not None:
            selectivity = typical(past.selectivity) if past and past.selectivity else hints[name].selectivity
            flow.rows_in[name] = rows
            flow.rows_out.setdefault(name, min(rows * (1.0 if selectivity is None else selectivity), MAX_NUMBER))
    return flow


def input_rows(blueprint: Blueprint, value: object) -> dict[str, float]:
    """A run's own `rows`: a mapping by task, or one number for the tasks that expect rows."""
    outlines = blueprint.outlines
    if isinstance(value, Mapping):
        if unknown := value.keys() - {outline.task.task_id for outline in outlines}:
            raise InputError(f"unknown task {min(map(str, unknown))!r}")
        return {name: read_number(count) for name, count in value.items()}
    declared = [outline.task.task_id for outline in outlines if outline.hints.rows is not None]
    sources = [outline.task.task_id for outline in outlines if not outline.task.upstream]
    return dict.fromkeys(declared or sources, read_number(value))
