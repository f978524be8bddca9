"""Which runs Airflow examines in the next loop.

Airflow takes the running runs in turn, and examines each in full. Here the turn only compares a run's fingerprint,
and a run is examined when that has changed, when one of its tasks has ended, or when something in it falls due.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from .inputs import Examination, Fingerprint, fingerprints, next_due

PAUSE_PER_TURN = 10  # times as long as reading fingerprints took; examining the same runs would take longer still
AUDIT_AFTER = 30.0
PAUSE_PER_AUDIT = 50  # times as long as examining that run takes


@dataclass(slots=True)
class TrackedRun:
    dag_id: str
    fingerprint: Fingerprint | None = None
    is_settled: bool = False  # examined since its fingerprint was read, and nothing came of it
    was_passed_by: bool = False  # when it was last chosen, Airflow decided nothing about it
    due: float = math.inf
    examined_at: float = -math.inf
    examination_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Change:
    dag_id: str
    fingerprint: Fingerprint | None  # None if the run has stopped running


class Agenda:
    def __init__(self, per_loop: int, longest_pause: float) -> None:
        self._per_loop, self._longest_pause = per_loop, longest_pause
        self._runs: dict[int, TrackedRun] = {}  # in the order of their turns
        self._urgent: dict[int, None] = {}
        self._routine: dict[int, bool] = {}  # whether it is worth cutting a sleep short for
        self._routine_was_passed_over = False
        self._chosen: list[int] = []
        self._examined: dict[int, Examination] = {}
        self._next_turn = self._next_audit = -math.inf

    def hurry(self, run_ids: Iterable[int]) -> None:
        for run_id in run_ids:
            self._urgent[run_id] = None
            if run := self._runs.get(run_id):
                run.is_settled, run.due = False, math.inf

    def seconds_until_needed(self) -> float:
        if self._urgent or any(self._routine.values()):
            return 0.0
        return min((run.due for run in self._runs.values()), default=math.inf) - time.time()

    def choose(self) -> list[int]:
        now = time.time()
        self.hurry([run_id for run_id, run in self._runs.items() if run.due <= now])
        # Nothing is queued until all of a loop's runs are examined. So urgent ones go alone, but not twice running.
        alone = bool(self._urgent) and not self._routine_was_passed_over
        self._routine_was_passed_over = alone and bool(self._routine)
        share = 0 if alone else max(self._per_loop - len(self._urgent), (self._per_loop + 1) // 2)
        routine = list(islice(self._routine, share))
        self._chosen = list(dict.fromkeys([*routine, *self._urgent]))[: self._per_loop] or self._audit()
        for run_id in self._chosen:
            self._urgent.pop(run_id, None)
            self._routine.pop(run_id, None)
        return self._chosen

    def passed_by(self) -> list[int]:
        """Such a run may look new for ever, as one whose logical date is in the future does."""
        return [run_id for run_id, run in self._runs.items() if run.was_passed_by]

    def _audit(self) -> list[int]:
        """A spare loop examines one settled run all the same, in case it depends on something that we do not read."""
        now = time.monotonic()
        if now < self._next_audit or not self._runs:
            return []
        run_id, run = min(self._runs.items(), key=lambda item: item[1].examined_at)
        if now < run.examined_at + AUDIT_AFTER:
            return []
        run.examined_at, self._next_audit = now, now + PAUSE_PER_AUDIT * run.examination_seconds
        return [run_id]

    def note_taken(self, dag_ids: dict[int, str]) -> None:
        """The runs that Airflow took. It adds new ones, and leaves out those that another scheduler has locked."""
        if len(dag_ids) >= self._per_loop:
            self.hurry(run_id for run_id in self._chosen if run_id not in dag_ids)
        for run_id, dag_id in dag_ids.items():
            self._runs.setdefault(run_id, TrackedRun(dag_id))
        self._chosen = list({*self._chosen, *dag_ids})

    def note_examined(self, run_id: int, examination: Examination) -> None:
        self._examined[run_id] = examination

    def review(self, session: Session, any_running: bool) -> dict[int, Change]:
        """After a loop: look at the runs that it took, and at those whose turn it is."""
        changes = self._follow_running_runs(session) if any_running or self._runs else {}
        taken = [run_id for run_id in self._chosen if run_id in self._runs]
        examined, self._examined, self._chosen = self._examined, {}, []
        for run_id in taken:
            self._runs[run_id].was_passed_by = run_id not in examined
        started, turn = time.monotonic(), self._take_turn()
        run_ids = dict.fromkeys(taken + turn)
        found = fingerprints(session, run_ids) if run_ids else {}
        if turn:
            self._next_turn = started + min(PAUSE_PER_TURN * (time.monotonic() - started), self._longest_pause)
        for run_id in run_ids:
            run, fingerprint = self._runs[run_id], found.get(run_id)
            if examination := examined.get(run_id):
                run.examined_at, run.examination_seconds = started, examination.seconds
            if fingerprint != run.fingerprint:
                run.fingerprint, run.is_settled, self._routine[run_id] = fingerprint, False, True
                changes[run_id] = Change(run.dag_id, fingerprint)
            elif examination and fingerprint:
                run.due = next_due(session, run_id, fingerprint, examination)
                run.is_settled = not examination.depends_on_other_runs
        for run_id in turn:
            if not self._runs[run_id].is_settled:
                self._routine.setdefault(run_id, False)
        return changes

    def _follow_running_runs(self, session: Session) -> dict[int, Change]:
        query = select(DagRun.id, DagRun.dag_id).join(DagModel, DagModel.dag_id == DagRun.dag_id)
        query = query.where(DagRun.state == "running", DagRun.run_after <= func.now())
        query = query.where(~DagModel.is_paused, ~DagModel.is_stale).order_by(DagRun.last_scheduling_decision)
        rows: Any = session.connection().execute(query).all()
        running: dict[int, str] = dict(rows)
        gone = {run_id: Change(self._runs.pop(run_id).dag_id, None) for run_id in self._runs.keys() - running.keys()}
        if new := {run_id: TrackedRun(dag_id) for run_id, dag_id in running.items() if run_id not in self._runs}:
            self._runs, self._next_turn = new | self._runs, -math.inf
        return gone

    def _take_turn(self) -> list[int]:
        """Twice as many runs as Airflow takes in a loop, so that a change made by hand is seen no later."""
        if len(self._routine) >= self._per_loop or time.monotonic() < self._next_turn:
            return []
        turn = list(islice(self._runs, 2 * self._per_loop))
        for run_id in turn:
            self._runs[run_id] = self._runs.pop(run_id)
        return turn
