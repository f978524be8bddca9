"""`etlsched boost`"""

from __future__ import annotations

import time
from argparse import Namespace

from ..core.parsing import read_duration
from ..report.wording import moment, printable
from .connect import airflow_session
from .output import print_json


def main(args: Namespace) -> None:
    seconds = None if args.undo else read_duration(args.duration)
    with airflow_session(commit=True) as session:
        from airflow.utils.platform import getuser

        from ..plugin.store.boosts import boost

        boosts = boost(session, args.dag, args.run, seconds, getuser())
    if args.json:
        print_json(boosts)
        return
    for each in boosts:
        outcome = "is no longer boosted" if args.undo else f"goes first; that ends {moment(each.until, time.time())}"
        print(printable(f"Run {each.run_id} of {each.dag_id} {outcome}."))
