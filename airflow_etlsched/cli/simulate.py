"""`etlsched simulate`"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

import msgspec

from ..core.policies import policy_named
from ..report.wording import figures
from ..simulation.engine import simulate
from ..simulation.metrics import measure
from ..simulation.scenario import load_scenario
from .output import output_path, print_json, write


def main(args: Namespace) -> None:
    policy = policy_named(args.policy)
    schedule = output_path(args.schedule, args.scenario) if args.schedule else None
    scenario = load_scenario(Path(args.scenario))
    outcome = simulate(scenario, policy)
    metrics = measure(scenario, outcome)
    if schedule:
        write(schedule, msgspec.json.encode(outcome.rows))
    if args.json:
        print_json(metrics)
        return
    print(f"{metrics.runs:,} runs and {metrics.tasks:,} tasks under the {policy.name} policy")
    seconds = (metrics.mean_turnaround, metrics.p95_turnaround, metrics.worst_turnaround, None, metrics.makespan)
    for number, (name, value) in enumerate(figures(metrics).items()):
        exact = seconds[number] if number < len(seconds) else None
        print(f"  {name:18}{value:>10}" + (f"  ({exact:.1f} s)" if exact and exact >= 60 else ""))
