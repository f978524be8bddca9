"""Every subcommand, declared once for `etlsched` and `airflow etlsched`. Nothing heavy is imported."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from importlib import import_module
from typing import Any, NamedTuple

from ..core.errors import InputError

POLICY_HELP = (
    "default, airflow, airflow-upstream, airflow-absolute, rr, mc, mm, mcm, mcms, mcmp, mcmsp, hybd, owm, fifo, lifo, "
    "sjf, easy or adaptive"
)

Argument = tuple[str, dict[str, Any]]


class Command(NamedTuple):
    name: str
    module: str
    help: str
    arguments: tuple[Argument, ...]


def _argument(flag: str, help: str, **options: Any) -> Argument:
    return flag, {"help": help, **options}


_SCENARIO = _argument("scenario", "a scenario file, in JSON or YAML", metavar="SCENARIO")
_POLICY = _argument("--policy", POLICY_HELP, default="default", metavar="NAME")
_MAX_DELAY = _argument(
    "--max-delay", "how much later than under stock Airflow a run may end, or off (default: 10%% + 2m)", metavar="DELAY"
)
_ADAPTIVE = (
    _argument("--objectives", "the adaptive policy's weights, such as turnaround=3,memory=1", metavar="WEIGHTS"),
    _argument("--selector", "how it chooses: trial (default) or roulette", default="trial", metavar="NAME"),
    _argument("--seed", "for its roulette wheel (default: 0)", type=int, default=0, metavar="N"),
)
_DAG = _argument("dag", "a DAG id", metavar="DAG")
_RUN = _argument("--run", "a run id (default: the DAG's active runs)", metavar="RUN")
_JSON = _argument("--json", "print JSON", action="store_true")
_HTML = _argument("--html", "write a before-and-after report", metavar="FILE")
_SINCE = _argument("--since", "how far back to read, as a duration or a date (default: 14d)", default="14d")

COMMANDS = (
    Command(
        "simulate",
        "simulate",
        "Play a scenario under one policy",
        (
            _SCENARIO,
            _POLICY,
            _MAX_DELAY,
            _argument("--schedule", "write every task's pool, start and end", metavar="OUT.json"),
            *_ADAPTIVE,
            _JSON,
        ),
    ),
    Command(
        "compare",
        "compare",
        "Play a scenario under several policies, side by side",
        (
            _SCENARIO,
            _argument("--policy", f"all, or repeat to choose: {POLICY_HELP}", action="append", metavar="NAME"),
            _MAX_DELAY,
            *_ADAPTIVE,
            _HTML,
            _JSON,
        ),
    ),
    Command(
        "experiment",
        "experiment",
        "Rerun a published study, with confidence intervals, CSV and charts",
        (
            _argument("name", "leave it out for a list", nargs="?", metavar="NAME"),
            _argument("--out", "the folder for NAME.csv and NAME.html (default: this one)", default=".", metavar="DIR"),
            _argument("--repeats", "seeded workloads for each point (default: the study's)", type=int, metavar="N"),
            _argument("--seed", "the first seed (default: 0)", type=int, default=0, metavar="N"),
            _JSON,
        ),
    ),
    Command(
        "inspect",
        "inspect",
        "Show a DAG's ranks, critical path, subflows, strata and EROT",
        (
            _argument("source", "a scenario file, or the id of a DAG in Airflow", metavar="SCENARIO|DAG"),
            _argument("dag", "which of the scenario's DAGs (default: all)", nargs="?", metavar="DAG"),
            _JSON,
        ),
    ),
    Command(
        "estimates",
        "estimates",
        "Show each task's estimate, its source and its recent error",
        (_argument("dag", "default: all DAGs", nargs="?", metavar="DAG"), _JSON),
    ),
    Command(
        "export",
        "export",
        "Write Airflow's history as a scenario",
        (
            _argument("--out", "the file to write, as JSON", required=True, metavar="FILE"),
            _SINCE,
            _argument("--anonymize", "replace every name", action="store_true"),
        ),
    ),
    Command(
        "replay",
        "replay",
        "Show what etlsched would have made of Airflow's history",
        (
            _argument("scenario", "an exported history (default: read Airflow's database)", nargs="?", metavar="FILE"),
            _SINCE,
            _POLICY,
            _MAX_DELAY,
            _argument("--pool", "what if a pool had this size; may be repeated", action="append", metavar="NAME=SLOTS"),
            _argument("--parallelism", "what if there were this many workers", type=int, metavar="N"),
            _HTML,
            _JSON,
        ),
    ),
    Command(
        "queue",
        "queue",
        "List the waiting tasks in order, with their reasons",
        (
            _argument("--limit", "how many to print (default: 50; --json has all)", type=int, default=50, metavar="N"),
            _JSON,
        ),
    ),
    Command(
        "why",
        "why",
        "Say why a DAG or task is waiting",
        (_DAG, _argument("task", "default: the run's first waiting task", nargs="?", metavar="TASK"), _RUN, _JSON),
    ),
    Command(
        "eta",
        "eta",
        "Forecast when the active runs will finish",
        (_argument("dag", "default: all DAGs", nargs="?", metavar="DAG"), _JSON),
    ),
    Command(
        "boost",
        "boost",
        "Move a run, and what it depends on, to the front",
        (
            _DAG,
            _RUN,
            _argument("--for", "how long (default: 2h)", dest="duration", default="2h", metavar="DURATION"),
            _argument("--undo", "end the boost now", action="store_true"),
            _JSON,
        ),
    ),
    Command(
        "objectives",
        "objectives",
        "Show or change what the adaptive policy aims for, while it runs",
        (
            _argument("weights", "such as turnaround=3,memory=1", nargs="?", metavar="WEIGHTS"),
            _argument("--reset", "go back to [etlsched] objectives", action="store_true"),
            _JSON,
        ),
    ),
    Command(
        "diff",
        "diff",
        "Write the rows that were inserted, updated or deleted between two snapshots",
        (
            _argument("old", "a Parquet file or folder, or a CSV file", metavar="OLD"),
            _argument("new", "the same, later", metavar="NEW"),
            _argument("--key", "the columns that identify a row", required=True, action="append", metavar="COL[,COL]"),
            _argument("--out", "the file to write: .parquet or .csv", required=True, metavar="FILE"),
            _argument("--ignore", "columns whose changes do not count", action="append", metavar="COL[,COL]"),
            _argument(
                "--max-shrink", "the share of rows that may be deleted (default: 10%%; 100%% if empty)", metavar="SHARE"
            ),
            _argument("--old-conn", "OLD is a table or query of this Airflow connection", metavar="CONN_ID"),
            _argument("--new-conn", "NEW is a table or query of this Airflow connection", metavar="CONN_ID"),
            _argument("--engine", "duckdb (default), or spark for HDFS", default="duckdb", metavar="NAME"),
            _argument("--memory-limit", "DuckDB spills to disk past this (default: 1.5GB)", metavar="SIZE"),
            _argument("--encoding", "of CSV input, such as cp1252 (default: UTF-8)", metavar="NAME"),
            _argument("--separator", "of CSV input (default: what its header shows)", metavar="CHAR"),
            _argument("--skip", "lines to pass over at the top of CSV input", type=int, metavar="N"),
            _argument("--header", "whether CSV input has one: true, false, or its missing names", metavar="VALUE"),
            _argument("--for-spreadsheet", "in a CSV result, put ' before any formula", action="store_true"),
            _JSON,
        ),
    ),
    Command("doctor", "doctor", "Check the set-up, and look for what would cancel the gain", (_JSON,)),
)


def run(command: Command, args: Namespace) -> int:
    try:
        status = import_module(f"{__package__}.{command.module}").main(args)
        sys.stdout.flush()
        return int(status or 0)
    except InputError as problem:
        from ..report.wording import printable

        print(f"etlsched: {printable(problem)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python complains again as it exits
        return 0
