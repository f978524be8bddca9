"""The before-and-after report: one file, which loads nothing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ..simulation.outcome import Row
from ..simulation.replay import Result, dag_changes
from .stacking import stack
from .wording import change, duration, figures


def template(name: str) -> Template:
    environment = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(name)


def render_report(
    title: str, summary: Sequence[str], before: Result, after: Result, others: Sequence[Result] = ()
) -> str:
    changes = dag_changes(before, after)
    arrivals = before.scenario.arrivals
    names = {change.name: number for number, change in enumerate(changes)}
    origin = min(arrival.time for arrival in arrivals.values())
    run_numbers = {key: number for number, key in enumerate(arrivals)}
    task_numbers: dict[str, int] = defaultdict(lambda: len(task_numbers))

    def side(result: Result) -> dict[str, Any]:
        rows: dict[str, list[Row]] = defaultdict(list)
        for row in result.outcome.rows:
            rows[row.pool].append(row)
        pools = {}
        for pool, own in rows.items():
            own.sort(key=lambda row: row.start)
            bars, height = [], 0
            for row, first, count in stack(own):
                run, task = run_numbers[row.dag_id, row.run_id], task_numbers[row.task_id]
                bars += [round(row.start - origin, 2), round(row.end - row.start, 2), first, count, run, task]
                height = max(height, first + count)
            slots = result.scenario.pools[pool]
            pools[pool] = {"bars": bars, "used": height, "slots": None if slots == math.inf else slots}
        return {"policy": result.metrics.policy, "pools": list(pools.items())}

    data = {
        "sides": [side(before), side(after)],
        "end": max(before.metrics.makespan, after.metrics.makespan),
        "dags": list(names),
        "runs": [[names[arrival.template.name], key[1]] for key, arrival in arrivals.items()],
        "tasks": list(task_numbers),
    }
    return template("report.html").render(
        title=title,
        summary=summary,
        headline=change(before.metrics.mean_turnaround, after.metrics.mean_turnaround),
        policies=[(result.metrics.policy, figures(result.metrics)) for result in others or (before, after)],
        changes=changes,
        longest=max(max(each.before, each.after) for each in changes) or 1.0,
        data=data,
        duration=duration,
        change=change,
    )
