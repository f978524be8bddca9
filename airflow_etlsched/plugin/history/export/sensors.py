"""Which run each sensor really waited for."""

from __future__ import annotations

from bisect import bisect_right
from typing import Any

from ...sync.dags import watched_tasks
from .records import PastRun, Version


def link_sensors(by_dag: dict[str, list[Version]]) -> None:
    """A sensor waited for the run whose watched tasks were the last to succeed before it did."""
    endings: dict[Any, list[tuple[float, int, PastRun, list[str]]]] = {}
    for version in (version for versions in by_dag.values() for version in versions):
        for name, watch in ((name, each) for name, own in version.blueprint.watches.items() for each in own):
            if watch.triggers:
                continue
            key = repr(watch)
            if key not in endings:
                endings[key] = sorted(
                    (max(run.spans[target][1] for target in targets), run.row.id, run, targets)
                    for other in by_dag.get(watch.dag_id, ())
                    if (targets := watched_tasks(watch, other.blueprint))
                    for run in other.runs
                    if all(target in run.spans for target in targets)
                )
            on_date = {ending[2].row.logical_date: ending for ending in endings[key] if ending[2].row.logical_date}
            for run in version.runs:
                if name not in run.spans or name not in run.seconds:
                    continue
                start, end = run.spans[name]
                earlier = bisect_right(endings[key], (end,))
                ending = on_date.get(run.row.logical_date)
                if ending is None or ending[0] >= end:
                    ending = endings[key][earlier - 1] if earlier else None
                if ending is not None and ending[2] is not run:
                    run.waits += [(name, ending[2], target) for target in ending[3]]
                    lag = end - max(start, ending[0])  # from the target's end until the sensor noticed
                    run.seconds[name] = [min(seconds, lag) for seconds in run.seconds[name]]
                    run.pauses[name] = lag - max(run.seconds[name])
