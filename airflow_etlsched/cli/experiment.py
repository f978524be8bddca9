"""`etlsched experiment`"""

from __future__ import annotations

import csv
import io
from argparse import Namespace
from collections import defaultdict
from dataclasses import astuple, fields
from pathlib import Path

from ..core.errors import InputError
from ..etl.extra import needing_extra
from ..report.charts import render_study
from ..report.terminal import print_table, progress
from ..report.wording import number, printable
from ..simulation.studies import aims, storage, workflows
from ..simulation.studies.study import Figures, Finding, Study, conduct
from .output import output_path, print_json, write

MAX_REPEATS = 10_000


def _on_the_runner(rows: int, seed: int) -> Figures:
    try:
        with needing_extra("this experiment"):
            from ..etl.pipeline.study import POLICIES, measure
    except ModuleNotFoundError as problem:
        raise InputError(str(problem)) from None
    return {policy: measure(policy, rows, seed) for policy in POLICIES}


RUNNER = Study(
    "What time and memory do RR, MC, MM and MCM need in the pipeline runner?",
    "input (rows)",
    (125_000, 250_000, 500_000, 1_000_000),
    3,
    _on_the_runner,
)
STUDIES = workflows.STUDIES | storage.STUDIES | aims.STUDIES | {"runner": RUNNER}


def main(args: Namespace) -> None:
    if args.name is None:
        if args.json:
            print_json({name: study.question for name, study in STUDIES.items()})
        else:
            print_table(["name", ""], ([name, study.question] for name, study in STUDIES.items()), left=(0, 1))
        return
    name = args.name.strip().lower().replace("_", "-")
    if name not in STUDIES:
        raise InputError(f"unknown experiment {args.name!r}; choose from {', '.join(STUDIES)}")
    study = STUDIES[name]
    repeats = study.repeats if args.repeats is None else args.repeats
    if not 1 <= repeats <= MAX_REPEATS:
        raise InputError(f"--repeats must be from 1 to {MAX_REPEATS:,}")
    try:
        Path(args.out).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {args.out}: {error.strerror}") from None
    table, page = (output_path(str(Path(args.out, name + suffix))) for suffix in (".csv", ".html"))

    with progress(transient=True) as bar:
        steps = bar.add_task(name, total=len(study.points) * repeats)
        findings = conduct(study, range(args.seed, args.seed + repeats), lambda: bar.advance(steps))
    text = io.StringIO()
    csv.writer(text).writerows([[field.name for field in fields(Finding)], *map(astuple, findings)])
    write(table, text.getvalue().encode())
    write(page, render_study(name, study, findings).encode())
    if args.json:
        print_json(findings)
    else:
        _print(study, findings)
        print(printable(f"Wrote {table} and {page}."))


def _print(study: Study, findings: list[Finding]) -> None:
    print(study.question)
    cells: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for each in findings:
        margin = f" ±{number(each.high - each.mean)}" if each.repeats > 1 else ""
        cells[each.measure][each.policy].append(number(each.mean) + margin)
    for measure, rows in cells.items():
        print(f"\n{measure}, by {study.axis}")
        print_table(["policy", *map(str, study.points)], ([policy, *own] for policy, own in rows.items()))
