"""A study's findings as one page of charts, which loads nothing."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..simulation.replay import Result
from ..simulation.studies.study import Finding, Study
from .html import template
from .stacking import stack
from .wording import number


def render_study(name: str, study: Study, findings: Sequence[Finding]) -> str:
    charts: dict[str, dict[str, list[Finding]]] = defaultdict(lambda: defaultdict(list))
    for finding in findings:
        charts[finding.measure][finding.policy].append(finding)
    results = study.schedules() if study.schedules else []
    return template("study.html").render(
        name=name,
        study=study,
        repeats=findings[0].repeats,
        charts=charts,
        ticks={measure: ticks([f for own in lines.values() for f in own]) for measure, lines in charts.items()},
        gantts=[_gantt(result) for result in results],
        end=max((result.metrics.makespan for result in results), default=0.0),
        number=number,
    )


def ticks(findings: Sequence[Finding]) -> list[float]:
    """About five round values that cover every interval, as far as it is above 0."""
    low, high = max(min(f.low for f in findings), 0.0), max(f.high for f in findings)
    rough = (high - low or high or 1.0) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * multiple for multiple in (1, 2, 5, 10) if power * multiple >= rough)
    first = math.floor(low / step)
    return [n * step for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _gantt(result: Result) -> dict[str, Any]:
    pools = [
        (name, slots, stack(sorted((row for row in result.outcome.rows if row.pool == name), key=lambda r: r.start)))
        for name, slots in result.scenario.pools.items()
    ]
    return {"metrics": result.metrics, "pools": pools, "dags": list(result.scenario.templates)}
