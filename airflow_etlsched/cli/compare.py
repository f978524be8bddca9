"""`etlsched compare`"""

from __future__ import annotations

from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from ..core.policies import POLICIES
from ..report.terminal import print_table, progress
from ..report.wording import change, duration, figures
from ..simulation.metrics import lower_bound, win_shares
from ..simulation.replay import STOCK, play_all
from ..simulation.scenario import load_scenario
from .output import output_path, print_json, write
from .policy import chosen_policy, with_max_delay

USUAL = "airflow,airflow-upstream,airflow-absolute,mcmsp,default"


def main(args: Namespace) -> None:
    asked = [name.strip().lower() for names in args.policy or [USUAL] for name in names.split(",")]
    chosen = [chosen_policy(name, args) for name in dict.fromkeys(POLICIES if "all" in asked else asked)]
    html = output_path(args.html, args.scenario) if args.html else None
    scenario = with_max_delay(load_scenario(Path(args.scenario)), args)
    with progress(transient=True) as bar:
        trials = [(scenario, each) for each in dict.fromkeys([STOCK, *chosen])]
        results = list(bar.track(play_all(trials), len(trials), description="policies"))
    wins = win_shares([result.outcome for result in results])
    stock, bound = results[0], lower_bound(scenario)
    closing = f"No schedule can have a mean turnaround below {duration(bound)}."
    if html:
        from ..report.html import render_report

        after = next((result for result in results if result.metrics.policy == "default"), results[-1])
        opening = f"{stock.metrics.runs:,} runs, under the {after.metrics.policy} policy against stock Airflow."
        write(html, render_report(Path(args.scenario).name, [opening, closing], stock, after, results).encode())
    if args.json:
        policies = [asdict(result.metrics) | {"win_share": share} for result, share in zip(results, wins, strict=True)]
        print_json({"policies": policies, "lower_bound": bound})
        return
    rows = (
        [
            m.policy,
            *figures(m).values(),
            f"{share:.0%}",
            change(stock.metrics.mean_turnaround, m.mean_turnaround) if m.policy != STOCK.name else "",
        ]
        for m, share in zip((result.metrics for result in results), wins, strict=True)
    )
    print_table(["policy", *figures(stock.metrics), "fastest on", "against airflow"], rows)
    print(closing)
