"""The Airflow operator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

import msgspec
from airflow.sdk import BaseOperator
from airflow.sdk.bases.skipmixin import SkipMixin
from airflow.sdk.exceptions import AirflowSkipException

from ...core.errors import InputError
from ...rows import report_rows
from ..io.sql.database import Database
from ..options import read_names
from .capture import KEEP_CHANGES, Capture
from .options import MEMORY_LIMIT, Names, Options, read_share
from .sources import Source
from .state import CaptureRun, StateStore
from .watermark import Watermark
from .workspace import plain_file_errors

if TYPE_CHECKING:
    from airflow.sdk import Context

LOOKBACK = timedelta(hours=1)


class SnapshotDiffOperator(BaseOperator, SkipMixin):
    """Finds the rows that changed since its last run, and keeps the snapshot for the next in the folder `state`.

    The source is `path`, or `conn_id` with `table` or `sql`. It returns the fields of `Changes`, as a dict.
    """

    template_fields: Sequence[str] = ("path", "conn_id", "table", "sql", "state", "key", "max_shrink", "watermark")
    template_ext: Sequence[str] = (".sql",)

    def __init__(
        self,
        *,
        key: Names,
        state: str | os.PathLike[str],
        path: str | os.PathLike[str] | None = None,
        conn_id: str | None = None,
        table: str | None = None,
        sql: str | None = None,
        ignore: Names = (),
        format: str = "parquet",
        skip_if_unchanged: bool = False,
        max_shrink: float | str | None = None,
        watermark: str | None = None,
        lookback: timedelta = LOOKBACK,
        keep_changes: timedelta = KEEP_CHANGES,
        state_owner: str | None = None,
        engine: str = "duckdb",
        memory_limit: str = MEMORY_LIMIT,
        encoding: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.key = key
        self.state = state
        self.path = path
        self.conn_id = conn_id
        self.table = table
        self.sql = sql
        self.ignore = ignore
        self.format = format
        self.skip_if_unchanged = skip_if_unchanged
        self.max_shrink = max_shrink
        self.watermark = watermark
        self.lookback = lookback
        self.keep_changes = keep_changes
        self.state_owner = state_owner
        self.engine = engine
        self.memory_limit = memory_limit
        self.encoding = encoding

    def execute(self, context: Context) -> dict[str, Any]:
        options = Options(
            key=read_names("key", self.key),
            ignore=read_names("ignore", self.ignore),
            max_shrink=read_share(self.max_shrink),
            format=self.format,
            encoding=self.encoding,
            engine=self.engine,
            memory_limit=self.memory_limit,
            progress=lambda step: self.log.info("%s", step),
        )
        watermark = Watermark(self.watermark, self.lookback) if self.watermark else None
        with plain_file_errors():
            state = StateStore(self.state, self.engine)
            self._check_not_lost(state, context["ti"])
            changes = Capture(self._source(), state, options, watermark, self.keep_changes).run(self._run(context))
            if changes is None:
                raise AirflowSkipException("A later run has taken its snapshot already, so this one has nothing to add")
            if changes.sequence != state.head():
                self.log.warning("These changes are older than a later run's, and must not be applied over them")
        self.log.info("%s: %s", changes.summary(), changes.path)
        for note in changes.column_notes():
            self.log.warning("%s", note)
        report_rows(rows_in=changes.new_rows, rows_out=changes.total)
        result: dict[str, Any] = msgspec.to_builtins(changes)
        if self.skip_if_unchanged and not changes.total:
            # The task itself succeeds, so that the scheduler learns from it. Skipping raises, so push first.
            context["ti"].xcom_push(key="return_value", value=result)
            self.skip(context["ti"], [task for task in self.downstream_list if not task.is_teardown])
        return result

    def _source(self) -> Source:
        if self.path and not (self.table or self.sql):  # a conn_id may have come from default_args
            return self.path
        if self.conn_id and not self.path:
            return Database(self.conn_id, table=self.table, sql=self.sql)
        raise InputError("the source must be either a path, or a conn_id with a table or sql")

    def _check_not_lost(self, state: StateStore, instance: Any) -> None:
        """Going on from a missing or outdated snapshot would silently lose changes."""
        if instance.map_index != -1 or getattr(instance, "loop", None):  # these have no one predecessor
            return
        earlier = instance.xcom_pull(task_ids=self.task_id, map_indexes=-1, include_prior_dates=True)
        if not (isinstance(earlier, dict) and str(earlier.get("path")).startswith(f"{state}/")):
            return
        if earlier["sequence"] > state.head():
            raise InputError(
                f"an earlier run left result {earlier['sequence']} in {state}, and it is not there: the state must be "
                "on storage that lasts and that all workers share. To start over, name a new folder"
            )

    def _run(self, context: Context) -> CaptureRun:
        run, instance = context["dag_run"], context["ti"]
        moment = run.run_after
        if run.run_type == "manual" and run.logical_date:  # it is due now, whatever date it was started for
            moment = min(moment, run.logical_date)
        loop = getattr(instance, "loop", None)
        return CaptureRun(
            owner=self.state_owner or f"{self.dag_id}.{self.task_id}",
            run_id=f"{run.run_id} pass {loop.index}" if loop else run.run_id,
            map_index=-1 if instance.map_index is None else instance.map_index,
            moment=datetime.fromtimestamp(moment.timestamp(), UTC),
        )
