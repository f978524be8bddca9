"""`for_every` across the cluster: a task group in which each chunk is a mapped task."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any

from airflow.sdk import TaskGroup, XComArg, get_current_context, task
from airflow.sdk.configuration import conf

from ..io.sources import Source
from ..options import Duration, read_count
from ..parameters import name_of
from .job import ChunkJob, Reduce, Work, read_reduce
from .stages import Chunk, Receipt, Stages


class ChunkGroup(TaskGroup):
    """Link it to other tasks as any task group. `output` is the value of `reduce`, for other tasks to take."""

    output: XComArg


def for_every_group(
    rows: Source | XComArg | Callable[..., Source],
    work: Work,
    *,
    group_id: str | None = None,
    parallel: int = 8,
    setup: Callable[[], Any] | None = None,
    chunk_size: int | None = None,
    chunk_limit: Duration | None = None,
    batched: bool = False,
    pause: Duration = 0,
    until: Callable[..., object] | None = None,
    scratch: bool = False,
    reduce: Reduce | None = None,
    folder: str | os.PathLike[str] | None = None,
    job: str | None = None,
    **task_options: Any,
) -> ChunkGroup:
    """Add the tasks `plan`, `chunk` and `reduce` to the DAG. Options mean what they do in `for_every`, except:

    Args:
        rows: May also be another task's output, or a function that gives the rows. That is called in `plan`, with
            the parts of the task's context that it names. A path may be a template.
        parallel: How many chunks of one run may run at once.
        reduce: Without it, results are not kept and the group's output is the number of rows.
        folder: A path or an object storage URL that all workers can reach. By default `[etlsched] chunk_folder`.
        task_options: For the tasks, such as `pool` or `retries`. `params` go to `chunk` alone, `outlets` to `reduce`.
    """
    stages = Stages(
        ChunkJob(
            work,
            setup=setup,
            until=until,
            chunk_size=chunk_size,
            chunk_limit=chunk_limit,
            pause=pause,
            batched=batched,
            scratch=scratch,
        ),
        job,
        reduce and read_reduce(reduce),
        read_count("parallel", parallel),
        None if folder is None else str(folder),
    )
    hints, outlets = task_options.pop("params", None), task_options.pop("outlets", None)
    # Only these go through Airflow's templating, which would change rows that happen to hold braces.
    rendered = isinstance(rows, XComArg | str)

    def plan(given: Any = None) -> list[Chunk]:
        source: Any = given if rendered else _called_with_context(rows) if callable(rows) else rows
        return stages.plan(source, conf.getint("core", "max_map_length"))

    def run_chunk(chunk: Chunk) -> list[Receipt]:
        context: Any = get_current_context()
        context["rows_label"] = f"rows {chunk['start'] + 1} to {chunk['start'] + chunk['rows']['count']}"
        return stages.run_chunk(chunk)

    def reduce_chunks(chunks: Any, receipts: Any) -> Any:
        return stages.reduce(chunks, receipts)

    group = ChunkGroup(group_id=group_id or name_of(work).strip("<>"), add_suffix_on_collision=group_id is None)
    with group:
        chunks = task(task_id="plan", **task_options)(plan)(rows if rendered else None)
        receipts = task(
            task_id="chunk",
            params=hints,
            max_active_tis_per_dagrun=parallel,
            map_index_template="{{ rows_label | default('') }}",
            **task_options,
        )(run_chunk).expand(chunk=chunks)
        reducing = task(task_id="reduce", params={"etlsched": {"blocking": True}}, outlets=outlets, **task_options)
        group.output = reducing(reduce_chunks)(chunks, receipts)
    return group


def _called_with_context(function: Callable[..., Source]) -> Source:
    context, parameters = get_current_context(), inspect.signature(function).parameters
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return function(**{name: value for name, value in context.items() if takes_any or name in parameters})
