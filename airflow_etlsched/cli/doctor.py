"""`etlsched doctor`"""

from __future__ import annotations

from argparse import Namespace

from ..report.wording import printable
from .connect import airflow_session
from .output import print_json


def main(args: Namespace) -> int:
    with airflow_session() as session:
        from ..plugin.explain.doctor import examine

        findings = list(examine(session))
    if args.json:
        print_json([finding._asdict() for finding in findings])
    else:
        print(*(f"{level:8} {printable(text)}" for level, text in findings), sep="\n")
    return int(any(finding.level == "problem" for finding in findings))
