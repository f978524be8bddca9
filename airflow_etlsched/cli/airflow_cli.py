"""`airflow etlsched`"""

from __future__ import annotations

import sys
from argparse import Namespace
from functools import partial

from airflow.cli.cli_config import ActionCommand, Arg, GroupCommand

from .commands import COMMANDS, Command, run


def _run(command: Command, args: Namespace) -> None:
    sys.exit(run(command, args))


def airflow_commands() -> list[GroupCommand]:
    actions = [
        ActionCommand(
            command.name,
            command.help,
            partial(_run, command),
            [Arg((flag,), **options) for flag, options in command.arguments],
        )
        for command in COMMANDS
    ]
    return [GroupCommand("etlsched", "Duration-aware scheduling", actions)]
