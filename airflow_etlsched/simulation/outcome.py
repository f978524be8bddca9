"""What a simulation gives."""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec import Struct

from ..core.model.run import RunKey

Span = tuple[float, float, float]  # start, end, amount


class Row(Struct, gc=False):
    """One line of a schedule."""

    dag_id: str
    run_id: str
    task_id: str
    pool: str
    start: float
    end: float
    slots: int


@dataclass(slots=True)
class Outcome:
    policy: str
    rows: list[Row] = field(default_factory=list)
    ends: dict[RunKey, float] = field(default_factory=dict)
    deadlines: int = 0
    deadlines_met: int = 0
    gap_fills: int = 0
    moves: int = 0
    held: list[Span] = field(default_factory=list)  # rows, from their task's end until the last reader's
    late: list[Span] = field(default_factory=list)
    choices: list[tuple[float, str]] = field(default_factory=list)  # when the adaptive policy changed to which
