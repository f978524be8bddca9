"""A snapshot as one user may see it, cut down to what a page can show."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from ....report.stacking import stack
from ..observer import Bar, Snapshot

MAX_ROWS = 200
MAX_BARS = 1500  # in each pool
SHORTEST_WINDOW, LONGEST_WINDOW = 60.0, 6 * 3600.0


def overview(snapshot: Snapshot, readable: set[str], editable: set[str], dag_id: str | None) -> dict[str, Any]:
    """Other DAGs appear as anonymous load on the timelines, and nowhere else."""
    listed = readable if dag_id is None else readable & {dag_id}
    queue = [each for each in snapshot.queue if each.dag_id in listed]
    runs = sorted((run for run in snapshot.runs if run.dag_id in listed), key=lambda run: -(run.chance_late or 0))
    return {
        "now": snapshot.now,
        "policy": snapshot.policy,
        "schedulers": snapshot.schedulers,
        "waiting": len(snapshot.queue),
        "active_runs": len(snapshot.runs),
        "queue": [w if not w.behind or w.behind[0] in readable else replace(w, behind=None) for w in queue[:MAX_ROWS]],
        "queue_length": len(queue),
        "runs": runs[:MAX_ROWS],
        "run_count": len(runs),
        "editable": sorted(editable & {run.dag_id for run in runs}),
        "dags": sorted(readable),
        **_timelines(snapshot, readable),
    }


def _timelines(snapshot: Snapshot, readable: set[str]) -> dict[str, Any]:
    by_pool: dict[str, list[Bar]] = defaultdict(list)
    for bar in snapshot.bars:
        by_pool[bar.pool].append(bar)
    ends = [run.finish for run in snapshot.runs if run.finish] or [snapshot.now]
    crowded = [bars[MAX_BARS].start for bars in by_pool.values() if len(bars) > MAX_BARS]
    window = min(max(min([max(ends), *crowded]) - snapshot.now, SHORTEST_WINDOW), LONGEST_WINDOW)
    pools = []
    for name, bars in sorted(by_pool.items()):
        shown = sorted((bar for bar in bars[:MAX_BARS] if bar.start < snapshot.now + window), key=lambda bar: bar.start)
        pieces = [
            {"start": bar.start, "end": bar.end, "kind": bar.kind, "first": first, "count": count}
            | ({"dag_id": bar.dag_id, "run_id": bar.run_id, "task_id": bar.task_id} if bar.dag_id in readable else {})
            for bar, first, count in stack(shown)
        ]
        slots, busy = snapshot.pools.get(name, 0), sum(bar.slots for bar in bars if bar.kind == "running")
        pools.append({"name": name, "slots": None if slots == math.inf else slots, "busy": busy, "bars": pieces})
    return {"window": window, "pools": pools}
