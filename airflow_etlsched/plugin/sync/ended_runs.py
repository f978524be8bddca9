"""The ended runs that stock Airflow might still be working on, or that would have delayed the active ones.

They come from the database, so a restarted scheduler, a second one and a command all find much the same. Missing one
is safe: stock Airflow then seems to have had less to do, and runs are due sooner.
"""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy.orm import Session

from ...core.default.twin.stock import LONGEST_REPLAY
from . import queries
from .run_view import RunView

MAX_RUNS = 2000
QUIET_SECONDS = 300.0  # after this long with no run active, stock Airflow would have been idle too


class EndedRuns:
    def __init__(self) -> None:
        self._newest = 0  # id
        self._unfinished: set[int] = set()  # at the last look

    def find_new(self, session: Session, active: Collection[RunView], now: float) -> list[int]:
        """Ids that no earlier call has returned, latest end first."""
        running = {view.header.id for view in active}
        rows = queries.recent_runs(session, self._newest, sorted(self._unfinished - running)[:MAX_RUNS], MAX_RUNS)
        ended = [row for row in rows if row.end_date and row.state in queries.FINISHED_RUN_STATES]
        busy_since = min((view.run.arrival for view in active), default=now)
        found = []
        for row in sorted(ended, key=lambda row: row.end_date, reverse=True):
            is_relevant = row.end_date.timestamp() > max(busy_since - QUIET_SECONDS, now - LONGEST_REPLAY)
            if is_relevant or row.id in self._unfinished:
                found.append(row.id)
                busy_since = min(busy_since, (row.queued_at or row.end_date).timestamp())
        self._newest = max([self._newest, *(row.id for row in rows)])
        self._unfinished = running | {row.id for row in rows if row.state not in queries.FINISHED_RUN_STATES}
        return found
