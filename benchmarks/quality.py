"""Mean turnaround under each policy, beside the lower bound."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean

from airflow_etlsched.core.policies import POLICIES
from airflow_etlsched.report.terminal import print_table
from airflow_etlsched.simulation.metrics import lower_bound
from airflow_etlsched.simulation.replay import play
from airflow_etlsched.simulation.scenario import load_scenario

RULES = ("airflow", "airflow-upstream", "airflow-absolute")


def measure(path: Path) -> tuple[float, ...]:
    scenario = load_scenario(path)
    found = {name: play(scenario, POLICIES[name]).metrics for name in (*RULES, "mcmsp", "default")}
    stock, ours = found["airflow"], found["default"]
    best_rule = min(found[name].mean_turnaround for name in RULES)
    means = (stock.mean_turnaround, best_rule, found["mcmsp"].mean_turnaround, ours.mean_turnaround)
    return *means, lower_bound(scenario), ours.makespan / stock.makespan, ours.worst_turnaround / stock.worst_turnaround


def report(families: dict[str, list[Path]]) -> None:
    """Over a family's seeds, means are geometric, and the makespan and the slowest run are the worst seed's."""
    rows = []
    for name, paths in families.items():
        columns = list(zip(*map(measure, paths), strict=True))
        stock, best_rule, _, ours, bound = means = [geometric_mean(column) for column in columns[:5]]
        ratios = (stock / ours, best_rule / ours, ours / bound, max(columns[5]), max(columns[6]))
        rows.append([name, *(f"{mean:,.0f}" for mean in means), *(f"{ratio:.2f}x" for ratio in ratios)])
    header = ["scenario", "stock", "best rule", "mcmsp", "default", "bound"]
    print_table([*header, "vs stock", "vs best rule", "over bound", "makespan", "slowest run"], rows)
