"""The folders in which a job keeps its progress between tries."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import shutil
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ..parameters import name_of
from ..task import current_context
from .checkpoints import Checkpoints, Identity, SavedCheckpoints
from .identity import identify
from .job import ChunkJob

KEEP_DAYS = 30  # for what a job that was never retried has left
_OURS = re.compile(r"etlsched-.*-[0-9a-f]{24}")

log = logging.getLogger(__name__)
_calls: dict[str, count[int]] = defaultdict(count)  # in each try of each task

ProgressFolder = bool | str | os.PathLike[str]


def configured_folder() -> str:
    """A local path, or the URL of object storage."""
    from airflow.sdk.configuration import conf

    return str(conf.get("etlsched", "chunk_folder", fallback="") or _default_folder())


def _default_folder() -> Path:
    return Path(os.environ.get("AIRFLOW_HOME", "~/airflow"), "etlsched-chunks").expanduser()


def folder_name(label: str, key: object) -> str:
    digest = hashlib.sha256(json.dumps(key, default=str, sort_keys=True).encode()).hexdigest()
    return f"etlsched-{re.sub(r'[^A-Za-z0-9_.]+', '_', label)[:80]}-{digest[:24]}"


def task_key(task: Any) -> list[object]:
    """Identifies a task instance across its tries. `region_id` tells the passes of a loop apart."""
    return [task.dag_id, task.run_id, task.task_id, task.map_index, getattr(task, "region_id", None)]


def prune(root: Path) -> None:
    too_old = time.time() - KEEP_DAYS * 86_400
    for folder in root.glob("etlsched-*"):
        with suppress(OSError):  # another task may be pruning too
            if _OURS.fullmatch(folder.name) and all(p.stat().st_mtime < too_old for p in (folder, *folder.iterdir())):
                shutil.rmtree(folder)


def open_progress(
    place: ProgressFolder, job: ChunkJob, name: str | None, source: object, until_task_ends: bool = False
) -> Checkpoints:
    """`name`, if the user gives one, stands in for the job's functions.

    With `until_task_ends`, a finished job's progress outlasts it, for the retry of a task that fails later on.
    """
    context = current_context()
    if place is False or (place is True and not context):
        return Checkpoints()
    fixed = {"options": json.dumps([job.batched, job.scratch]), **identify("input", source)}

    def identity() -> Identity:
        return fixed | ({"job": name} if name else identify("work", job.work) | identify("setup", job.setup))

    if not context:
        assert not isinstance(place, bool)
        return _outside_tasks(Path(place).absolute(), name or name_of(job.work), identity)
    try:
        saved = _in_task(context, _local_folder() if place is True else Path(place).absolute(), identity)
    except OSError as problem:
        if place is not True:
            raise
        log.warning("etlsched: progress is not kept, so a retry will redo every row: %s", problem)
        return Checkpoints()
    if until_task_ends:
        saved.outlives_job = True
        task = context["ti"].task  # this try's own copy of the operator
        task.on_success_callback = [*task.on_success_callback, lambda _: saved.remove()]
    return saved


def _local_folder() -> Path:
    """The configured folder, unless it is on object storage, which SQLite cannot use."""
    folder = configured_folder()
    return _default_folder() if "://" in folder else Path(folder).expanduser()


def _outside_tasks(root: Path, label: str, identity: Callable[[], Identity]) -> Checkpoints:
    """Jobs may share `root`, so each identity has a folder to itself."""
    folder = root / folder_name(label, identity())
    if not folder.exists() and any(root.glob(f"{folder.name.rpartition('-')[0]}-*")):
        log.warning(
            "etlsched: the progress in %s is not used: it was saved with another input, other code or other values of "
            "the variables that %s uses. To resume whatever those are, name the job with `job`",
            root,
            label,
        )
    return SavedCheckpoints(folder, identity)


def _in_task(context: Any, root: Path, identity: Callable[[], Identity]) -> SavedCheckpoints:
    task = context["ti"]
    call = next(_calls[str([task_key(task), task.try_number, task.id])])
    prune(root)
    # Clearing a task raises `max_tries`. Whoever clears it may have undone its work, so it starts over.
    since = {"task (it was cleared)": str(task.max_tries), "run": str(context["dag_run"].start_date)}
    folder = root / folder_name(f"{task.dag_id}.{task.task_id}", [task_key(task), call])
    return SavedCheckpoints(folder, lambda: identity() | since, resume=task.try_number > 1)
