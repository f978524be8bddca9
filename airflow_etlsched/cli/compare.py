"""`etlsched compare`"""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from ..core.policies import POLICIES, policy_named
from ..report.terminal import print_table
from ..report.wording import change, duration, figures
from ..simulation.metrics import lower_bound
from ..simulation.replay import STOCK, play
from ..simulation.scenario import load_scenario
from .output import output_path, print_json, write


def main(args: Namespace) -> None:
    chosen = [policy_named(name) for names in args.policy or POLICIES for name in names.split(",")]
    html = output_path(args.html, args.scenario) if args.html else None
    scenario = load_scenario(Path(args.scenario))
    results = [play(scenario, policy) for policy in dict.fromkeys([STOCK, *chosen])]
    stock, bound = results[0], lower_bound(scenario)
    closing = f"No schedule can have a mean turnaround below {duration(bound)}."
    if html:
        from ..report.html import render_report

        after = next((result for result in results if result.metrics.policy == "default"), results[-1])
        opening = f"{stock.metrics.runs:,} runs, under the {after.metrics.policy} policy against stock Airflow."
        write(html, render_report(Path(args.scenario).name, [opening, closing], stock, after, results).encode())
    if args.json:
        print_json({"policies": [result.metrics for result in results], "lower_bound": bound})
        return
    rows = (
        [
            m.policy,
            *figures(m).values(),
            change(stock.metrics.mean_turnaround, m.mean_turnaround) if m.policy != STOCK.name else "",
        ]
        for m in (result.metrics for result in results)
    )
    print_table(["policy", *figures(stock.metrics), "against airflow"], rows)
    print(closing)
