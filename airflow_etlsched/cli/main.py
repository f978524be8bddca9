"""`etlsched`"""

from __future__ import annotations

import gc
from argparse import Action, ArgumentParser
from collections.abc import Sequence

from .commands import COMMANDS, run


class PrintVersion(Action):
    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version  # slow to import, so not for every command

        print(f"etlsched {version('airflow-etlsched')}")
        parser.exit()


def parser() -> ArgumentParser:
    whole = ArgumentParser(prog="etlsched", description="Duration-aware scheduling for Apache Airflow.")
    whole.add_argument("--version", action=PrintVersion, nargs=0, help="show the installed version and exit")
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
