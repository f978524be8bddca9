"""`etlsched`"""

from __future__ import annotations

import gc
from argparse import ArgumentParser
from collections.abc import Sequence

from .commands import COMMANDS, run


def parser() -> ArgumentParser:
    whole = ArgumentParser(prog="etlsched", description="Duration-aware scheduling for Apache Airflow.")
    subparsers = whole.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        subparser = subparsers.add_parser(command.name, help=command.help, description=command.help)
        subparser.set_defaults(command=command)
        for flag, options in command.arguments:
            subparser.add_argument(flag, **options)
    return whole


def main(argv: Sequence[str] | None = None) -> int:
    args = parser().parse_args(argv)
    gc.set_threshold(1_000_000)  # a scenario is millions of objects that all stay alive
    return run(args.command, args)
