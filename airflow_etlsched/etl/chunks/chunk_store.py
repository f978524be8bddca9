"""The files in which a task group's tasks pass on rows and results. XComs carry only references (tickets)."""

from __future__ import annotations

import hashlib
import pickle
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, TypedDict

from ...core.errors import InputError
from .checkpoints import PICKLE_PROTOCOL

FORMAT = 1
BLOCK_ITEMS = 256


class Ticket(TypedDict):
    format: int
    folder: str
    name: str
    count: int
    sha256: str  # a file is unpickled only if it is the one that the ticket was written for


def folder_at(location: str) -> Any:
    if "://" not in location:
        return Path(location).expanduser()
    from airflow.sdk import ObjectStoragePath

    return ObjectStoragePath(location)


def write_blocks(file: IO[bytes], items: Iterable[Any]) -> tuple[int, str]:
    """Pickles the items. Returns their number, and the digest of what was written."""
    count, digest, remaining = 0, hashlib.sha256(), iter(items)
    while block := list(islice(remaining, BLOCK_ITEMS)):
        try:
            pickled = pickle.dumps(block, PICKLE_PROTOCOL)
        except Exception as problem:
            raise InputError(f"rows and results must be picklable to pass between tasks: {problem}") from None
        file.write(pickled)
        digest.update(pickled)
        count += len(block)
    return count, digest.hexdigest()


def read_blocks(file: IO[bytes], count: int) -> Iterator[Any]:
    file.seek(0)
    while count > 0:
        block = pickle.load(file)
        count -= len(block)
        yield from block


def put(location: str, name: str, items: Iterable[Any]) -> Ticket:
    """Writes the items to a file. Its ticket is made only afterwards, so a partly written file is never read."""
    with (folder_at(location) / name).open("wb") as file:
        count, digest = write_blocks(file, items)
    return Ticket(format=FORMAT, folder=location, name=name, count=count, sha256=digest)


def get(ticket: Ticket) -> Iterator[Any]:
    with _verified_copy(ticket) as file:
        yield from read_blocks(file, ticket["count"])


def require(ticket: Ticket) -> Any:
    """The path of a ticket's file, which must exist."""
    if ticket["format"] > FORMAT:
        raise InputError(f"this chunk was written by a later release (format {ticket['format']}): upgrade this worker")
    if not (path := folder_at(ticket["folder"]) / ticket["name"]).exists():
        raise InputError(
            f"{path} is not there. If the group has finished before, clear all of it. If its tasks run on several "
            "machines, give it a `folder` that they share, or set [etlsched] chunk_folder"
        )
    return path


@contextmanager
def _verified_copy(ticket: Ticket) -> Iterator[IO[bytes]]:
    path, digest = require(ticket), hashlib.sha256()
    with tempfile.TemporaryFile() as copy:
        with path.open("rb") as file:
            while data := file.read(1 << 20):
                digest.update(data)
                copy.write(data)
        if digest.hexdigest() != ticket["sha256"]:
            raise InputError(f"{path} has changed since it was written: clear the whole group")
        yield copy


def remove(folder: Any) -> None:
    if isinstance(folder, Path):
        shutil.rmtree(folder, ignore_errors=True)
    elif folder.exists():
        folder.fs.rm(folder.path, recursive=True)
