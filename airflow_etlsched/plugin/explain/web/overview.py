"""A picture as one user may see it, cut down to what a page can show."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import replace
from typing import Any

from ....report.stacking import stack
from ..observer import Bar, Picture

MAX_ROWS = 200
MAX_BARS = 1500  # in each pool
SHORTEST_WINDOW, LONGEST_WINDOW = 60.0, 6 * 3600.0


def overview(picture: Picture, readable: set[str], editable: set[str], dag_id: str | None) -> dict[str, Any]:
    """Other DAGs appear as anonymous load on the timelines, and nowhere else."""
    listed = readable if dag_id is None else readable & {dag_id}
    queue = [each for each in picture.queue if each.dag_id in listed]
    runs = sorted((run for run in picture.runs if run.dag_id in listed), key=lambda run: -(run.chance_late or 0))
    return {
        "now": picture.now,
        "policy": picture.policy,
        "schedulers": picture.schedulers,
        "waiting": len(picture.queue),
        "active_runs": len(picture.runs),
        "queue": [w if not w.behind or w.behind[0] in readable else replace(w, behind=None) for w in queue[:MAX_ROWS]],
        "queue_length": len(queue),
        "runs": runs[:MAX_ROWS],
        "run_count": len(runs),
        "editable": sorted(editable & {run.dag_id for run in runs}),
        "dags": sorted(readable),
        **_timelines(picture, readable),
    }


def _timelines(picture: Picture, readable: set[str]) -> dict[str, Any]:
    by_pool: dict[str, list[Bar]] = defaultdict(list)
    for bar in picture.bars:
        by_pool[bar.pool].append(bar)
    ends = [run.finish for run in picture.runs if run.finish] or [picture.now]
    crowded = [bars[MAX_BARS].start for bars in by_pool.values() if len(bars) > MAX_BARS]
    window = min(max(min([max(ends), *crowded]) - picture.now, SHORTEST_WINDOW), LONGEST_WINDOW)
    pools = []
    for name, bars in sorted(by_pool.items()):
        shown = sorted((bar for bar in bars[:MAX_BARS] if bar.start < picture.now + window), key=lambda bar: bar.start)
        pieces = [
            {"start": bar.start, "end": bar.end, "kind": bar.kind, "first": first, "count": count}
            | ({"dag_id": bar.dag_id, "run_id": bar.run_id, "task_id": bar.task_id} if bar.dag_id in readable else {})
            for bar, first, count in stack(shown)
        ]
        slots, busy = picture.pools.get(name, 0), sum(bar.slots for bar in bars if bar.kind == "running")
        pools.append({"name": name, "slots": None if slots == math.inf else slots, "busy": busy, "bars": pieces})
    return {"window": window, "pools": pools}
