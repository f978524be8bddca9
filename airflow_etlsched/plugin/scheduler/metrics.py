"""What each decision adds to Airflow's stats, and in shadow mode to its log."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import Any

from .. import compat
from ..sync.run_view import RunView
from .planner import Decision

log = logging.getLogger(__name__)


def record_planning_time(seconds: float) -> None:
    compat.metrics().timing("etlsched.planning_time", seconds * 1000)


def record_decision(decision: Decision) -> None:
    stats, plan = compat.metrics(), decision.plan
    stats.gauge("etlsched.held_tasks", decision.waiting - len(decision.chosen))
    stats.gauge("etlsched.reservations", len(plan.reservations()))
    stats.incr("etlsched.gap_fills", len(set(plan.gap_fills) & set(decision.chosen.values())))
    stats.incr("etlsched.moves", decision.moves)


def record_shadow_difference(decision: Decision, queued: set[Any], views: Collection[RunView]) -> None:
    """`queued` has the ids of the rows that Airflow chose."""
    instead = [str(job) for row_id, job in decision.chosen.items() if row_id not in queued]
    jobs = {row.id: job for view in views for job, row in view.rows.items()}
    held = [str(jobs[row_id]) for row_id in queued - decision.chosen.keys() if row_id in jobs]
    stats = compat.metrics()
    stats.incr("etlsched.shadow.same", len(queued) - len(held))
    stats.incr("etlsched.shadow.different", len(held))
    if held or instead:
        log.info("etlsched shadow: would have started %s and held %s", sorted(instead), sorted(held))
