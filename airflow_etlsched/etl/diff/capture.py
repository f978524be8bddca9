"""One run of the operator: compare the source with the kept snapshot, and commit both results together."""

from __future__ import annotations

import dataclasses
import logging
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from ...core.errors import InputError
from ..io.columns import find_column, pair_columns
from ..io.sources import Source
from ..io.sql.database import Database
from .changes import Changes
from .comparison import Comparison
from .engine import Relation
from .options import Options
from .output import write_as_csv
from .sources import Extract, extract, readers_of
from .state import CHANGES, SNAPSHOT, CaptureRun, Commit, StateStore
from .watermark import Watermark, fitted
from .workspace import Workspace, working_in

KEEP_CHANGES = timedelta(days=30)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture:
    source: Source
    state: StateStore
    options: Options
    watermark: Watermark | None = None
    keep_changes: timedelta = KEEP_CHANGES
    first_number: int = 1
    """For a new state's first result."""

    def __post_init__(self) -> None:
        if self.watermark and not isinstance(self.source, Database):
            raise InputError("a watermark needs a database: a file is read whole anyway")

    def run(self, run: CaptureRun) -> Changes | None:
        """The run's changes, the same ones however often it is asked. None if a later run has gone first."""
        while True:
            head = self.state.head()
            try:
                previous = self.state.read(head) if head else None
                if previous and (changes := self._committed(run, previous, head)):
                    break
                if previous and run.moment < previous.run.moment:
                    return None  # its source may be an old file, which must not become the snapshot
                if self._commit(run, previous, head + 1 if head else self.first_number):
                    continue
            except Exception:
                if self.state.head() == head:  # or else the run that won has pruned what this one was using
                    raise
            if self.state.head() == head:
                raise InputError(f"the unfinished files in {self.state} were removed during the run")
            # The extract may be older than the winner's, so it cannot be used again.
            log.info("Another run committed first; starting over")
        try:
            self.state.prune(datetime.now(UTC) - self.keep_changes)
        except OSError as problem:
            log.warning("Old files are left for the next run to prune: %s", problem)
        return changes

    def _committed(self, run: CaptureRun, latest: Commit, head: int) -> Changes | None:
        if latest.run.owner != run.owner:
            raise InputError(
                f"{self.state} belongs to {latest.run.owner!r}: give each task its own state, "
                f"or, if this is that task renamed, pass state_owner={latest.run.owner!r}"
            )
        for commit in self.state.history(head):
            if commit.run.run_id == run.run_id:
                if commit.run.map_index != run.map_index:
                    raise InputError(f"two instances of a mapped task share {self.state}: give each its own state")
                return commit.changes
            if commit.run.moment < run.moment:
                break
        return None

    def _commit(self, run: CaptureRun, previous: Commit | None, number: int) -> bool:
        started = datetime.now(UTC)
        self.state.root.make_folder()
        readers = readers_of(self.source, self.state.root, self.options.engine)
        with working_in(self.state.workplace(number), self.options, readers) as work:
            draft = work.folder / "draft"
            draft.make_folder()
            old = work.engine.read(self.state.folder(number - 1) / SNAPSHOT, "the last snapshot") if previous else None
            stale = self._stale_columns(previous) if previous else []
            recent = self._recent_rows(work, old, previous, stale) if old and previous else None
            new = recent or extract(work, self.source, keep_at=draft / SNAPSHOT)
            if self.watermark and not recent:
                self.watermark.check(work.engine, new)
            comparison = Comparison(work, old, new.table, new.untyped)
            back = self._compared_again(stale, new.table)
            changes = comparison.write_changes(draft / CHANGES, whole=not recent, resend=bool(back))
            if recent:
                comparison.write_merged(draft / SNAPSHOT)
            if self.options.format == "csv":
                write_as_csv(work, draft / CHANGES, draft / "changes.csv")
            retyped = (
                _retyped(previous.postgres_types if previous else {}, new.postgres_types) | changes.retyped_columns
            )
            commit = Commit(
                run=run,
                key=list(self.options.key),
                extracted_at=started,
                changes=replace(
                    changes, path=f"changes.{self.options.format}", sequence=number, retyped_columns=retyped
                ),
                is_first=previous is None,
                stale_columns=sorted({*stale, *self.options.ignore, *changes.dropped_columns}.difference(back)),
                postgres_types=new.postgres_types,
                fingerprint=new.fingerprint,
            )
            return self.state.commit(draft, commit, number, readers)

    def _stale_columns(self, previous: Commit) -> list[str]:
        if previous.stale_columns is not None:
            return previous.stale_columns
        return [name for each in self.state.history(self.state.head()) for name in each.changes.dropped_columns]

    def _compared_again(self, stale: list[str], new: Relation) -> list[str]:
        """The snapshot cannot tell in which rows a target has outdated values of these, so all rows must be sent."""
        columns = new.by_name
        ignored = {find_column(name, columns) for name in self.options.ignore}
        return [name for name in stale if find_column(name, columns) not in (None, *ignored)]

    def _recent_rows(self, work: Workspace, old: Relation, previous: Commit, stale: list[str]) -> Extract | None:
        """None if everything must be read: a change of key, query or columns concerns the older rows too."""
        if not self.watermark or previous.key != list(self.options.key) or self._compared_again(stale, old):
            return None
        if not (since := self.watermark.since(work.engine, old, previous.extracted_at)):
            return None
        recent = extract(work, self.source, since=since)
        self.watermark.check(work.engine, recent)
        if recent.fingerprint != previous.fingerprint or not (table := fitted(work.engine, recent.table, old)):
            return None
        return dataclasses.replace(recent, table=table)


def _retyped(old: dict[str, str], new: dict[str, str]) -> dict[str, list[str]]:
    """By PostgreSQL's types, of which many are alike in Parquet."""
    pairs = pair_columns(new, old).items()
    return {name: [old[earlier], new[name]] for name, earlier in pairs if old[earlier] != new[name]}
