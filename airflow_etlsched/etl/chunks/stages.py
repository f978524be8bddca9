"""What the three tasks of a `for_every_group` do: cut the rows into chunks, run one chunk, and reduce."""

from __future__ import annotations

import logging
import math
import secrets
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypedDict

from ...core.errors import InputError
from ...estimates.series import Line
from ..io.sources import Source, read_rows
from ..task import current_context, report_counts
from . import chunk_store
from .chunk_store import Ticket
from .execution import Results, execute, timings_for
from .folders import configured_folder, folder_name, open_progress, prune, task_key
from .job import ChunkJob, Reduce
from .row_source import own_copy
from .sizing import Timings, count_tasks

PROBE_SECONDS = 1.0
PROBE_SHARE = 0.1  # of one worker's rows, at most: nothing else runs meanwhile

log = logging.getLogger(__name__)


class Receipt(TypedDict):
    start: int
    rows: int
    results: Ticket
    met_until: bool


class Chunk(TypedDict):
    start: int
    rows: Ticket
    probe: Receipt | None  # the first chunk carries the rows that were done to measure the work


@dataclass
class Stages:
    job: ChunkJob
    name: str | None
    reducer: Reduce | None
    parallel: int
    folder: str | None

    def plan(self, source: Source, most_tasks: int) -> list[Chunk]:
        location = self._new_location()
        with tempfile.TemporaryFile() as spool:
            total, _ = chunk_store.write_blocks(spool, map(own_copy, read_rows(source)))
            rows, timings = chunk_store.read_blocks(spool, total), timings_for(self.job)
            most = 0 if self.job.chunk_size else max(min(total, 3), int(PROBE_SHARE * total / self.parallel))
            probe = self._run(
                location, 0, _while_measuring(islice(rows, most), timings, self.job.pause), "probe", timings
            )
            start = probe["rows"]
            chunks: list[Chunk] = []
            for size in self._sizes(0 if probe["met_until"] else total - start, timings, most_tasks):
                ticket = chunk_store.put(location, f"rows-{start}", islice(rows, size))
                chunks.append(Chunk(start=start, rows=ticket, probe=None if chunks else probe))
                start += size
        log.info("etlsched: %s rows make %s chunks; %s were done to measure them", total, len(chunks), probe["rows"])
        report_counts(total, start - probe["rows"])
        return chunks

    def run_chunk(self, chunk: Chunk) -> list[Receipt]:
        ticket, start = chunk["rows"], chunk["start"]
        folder = chunk_store.require(ticket).parent
        marker = folder / f"until-{start}"
        marker.unlink(missing_ok=True)
        receipts = [chunk["probe"]] if chunk["probe"] else []
        if self.job.until and any(int(path.name.removeprefix("until-")) < start for path in folder.glob("until-*")):
            return receipts
        receipt = self._run(ticket["folder"], start, chunk_store.get(ticket), "results")
        if receipt["met_until"]:
            marker.touch()
        return [*receipts, receipt]

    def reduce(self, chunks: Sequence[Chunk], receipts: Iterable[list[Receipt] | None]) -> Any:
        taken: list[Receipt] = []
        rows = 0
        for receipt in sorted(
            chain.from_iterable(filter(None, receipts)), key=lambda each: (each["start"], each["rows"])
        ):
            if receipt["start"] == rows and not (taken and taken[-1]["met_until"]):
                taken.append(receipt)
                rows += receipt["rows"]
        last = chunks[-1]
        if rows < last["start"] + last["rows"]["count"] and not (taken and taken[-1]["met_until"]):
            raise InputError(f"the chunk from row {rows + 1:,} on has no results: clear its task, or the whole group")
        value = rows
        if self.reducer:
            value = Results(chain.from_iterable(chunk_store.get(each["results"]) for each in taken)).reduced(
                self.reducer
            )
        report_counts(rows, rows)
        chunk_store.remove(chunk_store.folder_at(last["rows"]["folder"]).parent)
        return value

    def _new_location(self) -> str:
        """A new folder for each plan, so that a chunk of an older one that still runs can harm nothing."""
        task, root = current_context()["ti"], (self.folder or configured_folder()).rstrip("/")
        home = f"{root}/{folder_name(f'{task.dag_id}.{task.task_id}', task_key(task))}"
        chunk_store.remove(folder := chunk_store.folder_at(home))
        if isinstance(folder, Path):
            prune(folder.parent)
            folder.mkdir(mode=0o700, parents=True)
            home = str(folder.absolute())
        elif self.job.scratch:
            raise InputError("scratch folders need a file system: give the group a `folder` that is a path")
        location = f"{home}/{secrets.token_hex(8)}"
        chunk_store.folder_at(location).mkdir(parents=True, exist_ok=True)
        return location

    def _run(
        self, location: str, start: int, rows: Iterable[Any], kind: str, timings: Timings | None = None
    ) -> Receipt:
        keep = partial(chunk_store.put, location, f"{kind}-{start}")
        scratch = Path(location, "scratch") if self.job.scratch else None
        outcome = execute(
            self.job,
            rows,
            keep if self.reducer else lambda _: keep(()),
            open_progress(True, self.job, self.name, scratch),
            first_index=start,
            scratch=scratch,
            timings=timings,
        )
        if kind != "probe":
            report_counts(outcome.rows, outcome.rows_out)
        return Receipt(start=start, rows=outcome.rows, results=outcome.value, met_until=outcome.met_until)

    def _sizes(self, rows: int, timings: Timings, most_tasks: int) -> list[int]:
        """Rows for each mapped task. There is always one, or Airflow would skip the task and all after it."""
        if size := self.job.chunk_size:
            size *= max(math.ceil(rows / size / most_tasks), 1)  # a task may have to take several chunks
            return [min(size, rows - done) for done in range(0, rows, size)] or [0]
        line = timings.line() or Line(timings.setup_seconds, timings.seconds / max(timings.rows, 1))
        line = Line(line.setup, line.rate if self.job.batched else max(line.rate, self.job.pause))
        count = count_tasks(rows, line, self.parallel, self.job.chunk_limit, most_tasks)
        return [rows // count + (number < rows % count) for number in range(count)]


def _while_measuring(rows: Iterator[Any], timings: Timings, pause: float) -> Iterator[Any]:
    """Gives rows until enough have been timed, and leaves the rest in `rows`."""
    while max(timings.seconds, timings.rows * pause) < PROBE_SECONDS or not timings.line():
        try:
            yield next(rows)
        except StopIteration:
            return
