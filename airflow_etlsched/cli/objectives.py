"""`etlsched objectives`"""

from __future__ import annotations

from argparse import Namespace

from ..core.errors import InputError
from ..core.objectives import read_weights
from .connect import airflow_session
from .output import print_json


def main(args: Namespace) -> None:
    if args.reset and args.weights is not None:
        raise InputError("give either weights or --reset")
    wanted = None if args.weights is None else read_weights(args.weights)
    with airflow_session(commit=True) as session:
        from airflow.utils.platform import getuser

        from ..plugin.store.heartbeat import presence
        from ..plugin.store.objectives import read_objectives, set_objectives

        scheduler = presence(session)
        if scheduler is None or scheduler.objectives is None:
            raise InputError("no scheduler is running etlsched's adaptive policy")
        if wanted or args.reset:
            set_objectives(session, wanted, getuser())
        changed = read_objectives(session)
    weights = changed or scheduler.objectives
    if args.json:
        print_json({"objectives": weights, "configured": scheduler.objectives, "policy": scheduler.policy})
        return
    print(f"Objectives: {', '.join(f'{name} {share:.0%}' for name, share in weights.items())}", end="")
    print(", until `etlsched objectives --reset`." if changed else ", as configured.")
    print(f"Its last choice was the {scheduler.policy} policy.")
