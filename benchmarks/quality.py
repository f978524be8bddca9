"""Mean turnaround under each policy, beside the lower bound, and who pays for it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from statistics import fmean, geometric_mean

from airflow_etlsched.core.options import NO_PROMISE, MaxDelay
from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.report.terminal import print_table
from airflow_etlsched.simulation.metrics import lower_bound, turnarounds
from airflow_etlsched.simulation.replay import Result, dag_changes, play
from airflow_etlsched.simulation.scenario import load_scenario

RULES = ("airflow", "airflow-upstream", "airflow-absolute")
HEADER = ["scenario", "stock", "best rule", "default", "off", "bound", "vs stock", "vs best rule", "off vs stock"]


def share_late(stock: Result, ours: Result) -> float:
    before, after = (turnarounds(each.scenario, each.outcome) for each in (stock, ours))
    return fmean(after[key] > time + MaxDelay().allowance(time) for key, time in before.items())


def measure(path: Path) -> tuple[float, ...]:
    scenario = load_scenario(path)
    stock, *others = (play(scenario, POLICIES[name]) for name in RULES)
    ours, off = (play(each, POLICIES["default"]) for each in (scenario, replace(scenario, max_delay=NO_PROMISE)))
    best_rule = min(each.metrics.mean_turnaround for each in (stock, *others))
    means = (stock.metrics.mean_turnaround, best_rule, ours.metrics.mean_turnaround, off.metrics.mean_turnaround)
    worst_dags = [
        max((change.after / change.before for change in dag_changes(stock, each) if change.runs > 1), default=1.0)
        for each in (ours, off)
    ]
    return *means, lower_bound(scenario), *worst_dags, share_late(stock, ours)


def report(families: dict[str, list[Path]]) -> None:
    """Over a family's seeds, means are geometric, and the worst DAG is the worst seed's."""
    rows = []
    for name, paths in families.items():
        columns = list(zip(*map(measure, paths), strict=True))
        stock, best_rule, ours, off, _ = means = [geometric_mean(column) for column in columns[:5]]
        ratios = (stock / ours, best_rule / ours, stock / off, max(columns[5]), max(columns[6]))
        figures = [*(f"{mean:,.0f}" for mean in means), *(f"{ratio:.2f}x" for ratio in ratios)]
        rows.append([name, *figures, f"{fmean(columns[7]):.1%}"])
    print_table([*HEADER, "worst DAG", "worst DAG, off", "past max_delay"], rows)
