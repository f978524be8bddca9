"""Options and params that were probably meant for us, but that nothing reads."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import lru_cache

from airflow.configuration import conf
from airflow.models.serialized_dag import SerializedDagModel
from sqlalchemy.orm import Session

from ...estimates.params import PARAM_NAMES
from ..provider import OPTIONS

PREFIX = "AIRFLOW__ETLSCHED__"
CLOSE_TO_A_HINT = 0.86  # strict, because most params are not ours: `host` is no `cost`, and `row` no `rows`


def unknown_options() -> Iterator[str]:
    given = {name.removeprefix(PREFIX).lower() for name in os.environ if name.startswith(PREFIX)}
    given.update(conf.options("etlsched") if conf.has_section("etlsched") else ())
    for name in sorted(given - OPTIONS.keys() - conf.defaults().keys()):
        close = get_close_matches(name, OPTIONS, n=1)
        yield f"[etlsched] has no option {name!r}, so it is ignored." + (
            f" Did you mean {close[0]!r}?" if close else ""
        )


def misspelt_params(session: Session, dag_ids: Iterable[str]) -> Iterator[str]:
    """One line for each DAG and name. Unknown keys under `etlsched` are among a blueprint's own problems."""
    for dag_id in dag_ids:
        if model := SerializedDagModel.get(dag_id, session=session):
            model.load_op_links = False
            dag = model.dag
            for name in sorted({str(name) for owner in (dag, *dag.tasks) for name in owner.params or ()}):
                if meant := _hint_meant(name):
                    yield f"DAG {dag_id!r}: param {name!r} is not a hint. Did you mean {meant!r}?"
            session.expunge(model)


@lru_cache(maxsize=4096)
def _hint_meant(name: str) -> str | None:
    close = get_close_matches(name.lower(), PARAM_NAMES, n=1, cutoff=CLOSE_TO_A_HINT)
    return close[0] if close and name not in PARAM_NAMES else None
