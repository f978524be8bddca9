"""One run of the operator: compare the source with the kept snapshot, and commit both results together."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from ...core.errors import InputError
from ..io.sql.database import Database
from ..io.storage import Place
from .changes import Changes
from .comparison import Comparison
from .engine import Relation
from .options import Options
from .output import write_result
from .sources import Source, extract
from .state import SNAPSHOT, CaptureRun, Commit, StateStore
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
                if self._commit(run, previous, head + 1):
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
        with working_in(self.state.workplace(number), self.options) as work:
            draft = work.folder / "draft"
            draft.make_folder()
            old = work.engine.read(self.state.folder(number - 1) / SNAPSHOT, "the last snapshot") if previous else None
            name = f"changes.{self.options.format}"
            changes = self._by_watermark(work, old, previous, draft, name) if old and previous else None
            if changes is None:
                new = extract(work, self.source, keep_at=draft / SNAPSHOT)
                if self.watermark:
                    self.watermark.check(work.engine, new.table, new.untyped)
                changes = write_result(work, Comparison(work, old, new.table, new.untyped), draft / name)
            changes = replace(changes, path=name, sequence=number)
            commit = Commit(run=run, key=list(self.options.key), extracted_at=started, changes=changes)
            return self.state.commit(draft, commit, number)

    def _by_watermark(
        self, work: Workspace, old: Relation, previous: Commit, draft: Place, name: str
    ) -> Changes | None:
        """None if everything must be read: a new key or column concerns the older rows too."""
        if not self.watermark or previous.key != list(self.options.key):
            return None
        if not (since := self.watermark.since(work.engine, old, previous.extracted_at)):
            return None
        recent = extract(work, self.source, since=since)
        self.watermark.check(work.engine, recent.table, recent.untyped)
        if not (table := fitted(work.engine, recent.table, old)):
            return None
        comparison = Comparison(work, old, table, recent.untyped)
        changes = write_result(work, comparison, draft / name, whole=False)
        comparison.write_merged(draft / SNAPSHOT)
        return changes
