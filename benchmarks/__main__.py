"""`make bench`: the default policy's quality and speed, without Airflow."""

from __future__ import annotations

import json
import math
import tempfile
from argparse import ArgumentParser
from pathlib import Path

from airflow_etlsched.simulation.generate import Workload, generate

from . import quality, speed, timeouts

WORKLOADS = {
    "steady": Workload(),
    "burst": Workload(runs=60, load=math.inf),
    "wide": Workload(widest=8, load=0.75),
    "three pools": Workload(pools=3, slots=48),
    "bad estimates": Workload(widest=8, error=1.0, load=0.7),
    "linked DAGs": Workload(dags=80, largest_dag=60, waits=0.6, load=4, slots=24),
    "timetable, busy nights": Workload(days=2, dags=30, slots=12, load=0.55, busy_hours=6),
    "timetable, busy all day": Workload(days=2, dags=30, slots=8, load=0.92),
    "slots to spare": Workload(load=0.2),
}
SEEDS = range(100, 103)  # not used in choosing the policy's constants
PARTS = ("quality", "timeouts", "speed")


def main() -> None:
    parser = ArgumentParser(prog="benchmarks")
    parser.add_argument("--suite", type=Path, help="a folder of scenario files to measure as well")
    parser.add_argument("parts", nargs="*", default=PARTS, help=f"any of {', '.join(PARTS)} (default: all)")
    args = parser.parse_args()
    suite = args.suite
    files = sorted(suite.glob("*.json")) if suite else []
    with tempfile.TemporaryDirectory() as folder:
        families = {path.stem: [path] for path in files}
        for name, workload in WORKLOADS.items():
            paths = families[f"generated: {name}"] = [Path(folder, f"{name}{seed}.json") for seed in SEEDS]
            for seed, path in zip(SEEDS, paths, strict=True):
                path.write_text(json.dumps(generate(workload, seed)))
        if "quality" in args.parts:
            quality.report(families)
        if "timeouts" in args.parts:
            timeouts.report([WORKLOADS[name] for name in ("steady", "burst", "wide")], SEEDS[0])
        if "speed" in args.parts:
            speed.report(files, Path(folder))


if __name__ == "__main__":
    main()
