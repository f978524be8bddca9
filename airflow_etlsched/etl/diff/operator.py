"""The Airflow operators."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec
from airflow.sdk import BaseOperator
from airflow.sdk.bases.skipmixin import SkipMixin
from airflow.sdk.exceptions import AirflowSkipException

from ...core.errors import InputError
from ...rows import report_rows
from ..io.sources import Source
from ..io.sql.database import Database
from ..options import read_names
from .capture import KEEP_CHANGES, Capture
from .changes import Changes
from .function import apply_changes
from .options import MEMORY_LIMIT, Names, Options, read_share
from .state import CaptureRun, StateStore
from .watermark import Watermark
from .workspace import plain_file_errors

if TYPE_CHECKING:
    from airflow.sdk import Context

LOOKBACK = timedelta(hours=1)
ON_FAILURE = ("one_failed", "all_failed")  # the trigger rules of tasks that are skipped when all goes well
RUNS_AT_ONCE = 50  # in one request for their tasks' states


class SnapshotDiffOperator(BaseOperator, SkipMixin):
    """Finds the rows that changed since its last run, and keeps the snapshot for the next in the folder `state`.

    The source is `path`, which may be a `CsvFile`, or `conn_id` with `table` or `sql`. It returns the fields of
    `Changes`, as a dict.
    """

    template_fields: Sequence[str] = ("path", "conn_id", "table", "sql", "state", "key", "max_shrink", "watermark")
    template_ext: Sequence[str] = (".sql",)

    def __init__(
        self,
        *,
        key: Names,
        state: str | os.PathLike[str],
        path: Source | None = None,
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
            first_number = self._last_number(state, context["ti"]) + 1
            capture = Capture(self._source(), state, options, watermark, self.keep_changes, first_number)
            changes = capture.run(self._run(context))
            if changes is None:
                raise AirflowSkipException("A later run has taken its snapshot already, so this one has nothing to add")
            if changes.sequence != state.head():
                self.log.warning("These changes are older than a later run's, and must not be applied over them")
        self.log.info("%s: %s", changes.summary(), changes.path)
        for note in changes.column_notes():
            self.log.warning("%s", note)
        report_rows(rows_in=changes.new_rows, rows_out=changes.total)
        result: dict[str, Any] = msgspec.to_builtins(changes)
        if self.skip_if_unchanged and changes.is_empty and self._all_is_loaded(state, changes, context["ti"]):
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

    def _all_is_loaded(self, state: StateStore, own: Changes, instance: Any) -> bool:
        """Whether the tasks downstream have succeeded since the last change. If not, they still have work to do."""
        direct = {
            task.task_id
            for task in self.downstream_list
            if not task.is_teardown and task.trigger_rule not in ON_FAILURE
        }
        downstream = [task.task_id for task in self.get_flat_relatives(upstream=False) if not task.is_teardown]
        earlier = (commit for commit in state.history(state.head()) if commit.changes.sequence != own.sequence)
        while direct and (commits := list(islice(earlier, RUNS_AT_ONCE))):
            run_ids = [commit.run.run_id for commit in commits]
            runs = instance.get_task_states(self.dag_id, task_ids=downstream, run_ids=run_ids)
            for commit in commits:
                states = runs.get(commit.run.run_id, {})  # by task id, with "_<index>" after that of a mapped task
                if not states or set(states.values()) - {"success", "skipped", "removed"}:
                    return False
                succeeded = {name for name, each in states.items() if each == "success"}
                direct -= {name if name in downstream else name.rpartition("_")[0] for name in succeeded}
                if not direct or not commit.changes.is_empty:
                    return not direct
        return not direct

    def _last_number(self, state: StateStore, instance: Any) -> int:
        """Of this task's latest result, in any state. A new state counts on from it, so no number is used twice."""
        if getattr(instance, "loop", None):  # a pass has no one predecessor
            return 0
        index = -1 if instance.map_index is None else instance.map_index
        earlier = instance.xcom_pull(task_ids=self.task_id, map_indexes=index, include_prior_dates=True)
        if not (isinstance(earlier, dict) and isinstance(number := earlier.get("sequence"), int)):
            return 0
        folder = str(earlier.get("path")).rsplit("/", 2)[0]
        if folder != str(state):
            with suppress(InputError, OSError):  # the XComs of later runs may have been cleared
                number = max(number, StateStore(folder, self.engine).head())
        elif index == -1 and number > state.head():  # going on from a missing snapshot would lose changes
            raise InputError(
                f"an earlier run left result {number} in {state}, and it is not there: the state must be "
                "on storage that lasts and that all workers share. To start over, name a new folder"
            )
        return int(number)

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


class ApplyChangesOperator(BaseOperator):
    """Makes `table` equal to the latest snapshot in `state`, as `apply_changes` does. Returns `Applied` as a dict."""

    template_fields: Sequence[str] = ("state", "conn_id", "table")

    def __init__(
        self,
        *,
        state: str | os.PathLike[str],
        conn_id: str,
        table: str,
        replace: bool = False,
        engine: str = "duckdb",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.state = state
        self.conn_id = conn_id
        self.table = table
        self.replace = replace
        self.engine = engine

    def execute(self, context: Context) -> dict[str, Any]:
        applied = apply_changes(self.state, self.conn_id, self.table, replace=self.replace, engine=self.engine)
        self.log.info("%s", applied.summary())
        result: dict[str, Any] = msgspec.to_builtins(applied)
        return result
