"""One review of the `max_delay` promise after another, each in steps that can be spread over scheduler loops."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from sqlalchemy.orm import Session

from ...core.default.promise import Promise
from .dag_cache import chunks
from .ended_runs import EndedRuns
from .run_reader import RUNS_PER_BATCH
from .state_sync import StateSync

MAX_ENDED_TASKS = 20_000  # read for one review


class PromiseReview:
    _session: Session  # of the current step

    def __init__(self, sync: StateSync) -> None:
        self._sync = sync
        self._promise = Promise(sync.settings.policy)
        self._ended = EndedRuns()
        self._steps: Iterator[None] | None = None
        sync.on_read = self._promise.note

    @property
    def is_under_way(self) -> bool:
        return self._steps is not None

    def work(self, session: Session, is_contended: bool = True, out_of_time: Callable[[], bool] | None = None) -> None:
        """Goes on with the review that is under way, or starts one. The state must have just been updated."""
        self._session = session
        self._steps = self._steps or self._review(is_contended)
        for _ in self._steps:
            if out_of_time and out_of_time():
                return
        self._steps = None

    def _review(self, is_contended: bool) -> Iterator[None]:
        yield from self._note_ended_runs()
        state = self._sync.state
        yield from self._promise.review(state) if is_contended else self._promise.catch_up(state)

    def _note_ended_runs(self) -> Iterator[None]:
        sync, tasks = self._sync, 0
        for part in chunks(self._ended.find_new(self._session, sync.views.values(), sync.state.now), RUNS_PER_BATCH):
            for batch in list(sync.reader.batches(self._session, part)):
                for key, view in sync.reader.read(self._session, batch, sync.rules()):
                    if view and key not in sync.views:  # or else it has been cleared meanwhile
                        self._promise.note(view.run)
                        sync.state.remember(view.run)
                        tasks += len(view.run.jobs)
                if tasks > MAX_ENDED_TASKS:
                    return
                yield
