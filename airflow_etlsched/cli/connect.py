"""Airflow's database, for the commands that need it."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import Any

from ..core.errors import InputError


@contextmanager
def airflow_session(commit: bool = False) -> Iterator[Any]:
    """Anything that Airflow logs meanwhile goes to standard error, so that it stays out of our output."""
    if find_spec("airflow") is None:
        raise InputError("this command reads Airflow's database, and Airflow is not installed here")
    with redirect_stdout(sys.stderr):
        from airflow import settings
        from sqlalchemy.exc import DBAPIError

        from ..plugin.compat import unsupported

        if problem := unsupported():
            raise InputError(problem)
        assert settings.NonScopedSession is not None
        try:
            with settings.NonScopedSession() as session:
                yield session
                if commit:
                    session.commit()
        except DBAPIError as error:
            cause = str(error.orig).strip().splitlines()[0]
            raise InputError(
                f"cannot read Airflow's database ({cause}); is AIRFLOW_HOME that of the scheduler?"
            ) from None
