"""`etlsched why`"""

from __future__ import annotations

from argparse import Namespace

from ..report.wording import printable
from .connect import airflow_session
from .output import print_json


def main(args: Namespace) -> None:
    with airflow_session() as session:
        from ..plugin.explain.observer import Observer
        from ..plugin.explain.why import why

        snapshot = Observer(session).snapshot(session, ranges=False)
        answers = why(session, snapshot, args.dag, args.task, args.run, may_read=lambda _: True)
    if args.json:
        print_json(answers)
    else:
        print("\n\n".join("\n".join(map(printable, answer.sentences)) for answer in answers))
