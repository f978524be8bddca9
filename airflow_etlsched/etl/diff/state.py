"""The operator's state: a numbered folder for each run, which one rename commits.

    0000000006/  commit.json  changes.parquet
    0000000007/  commit.json  changes.parquet  snapshot.parquet
    _work/0000000008-<random>/

There are no locks to go stale. Of two runs that want the same number, one rename fails.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from datetime import datetime
from uuid import uuid4

import msgspec
from msgspec.structs import replace

from ...core.errors import InputError
from ..io.storage import Place
from .changes import Changes
from .options import EngineChoice
from .workspace import locate, plain_file_errors

FORMAT = 1
RECORD = "commit.json"
SNAPSHOT = "snapshot.parquet"
CHANGES = "changes.parquet"

_COPYING_RENAME = re.compile(r"(s3[an]?|gs|wasbs?|oss|cosn?|swift)://")


class CaptureRun(msgspec.Struct, frozen=True):
    owner: str
    run_id: str
    map_index: int
    moment: datetime
    """The time that the run stands for, which no retry or clearing moves."""


class Commit(msgspec.Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    run: CaptureRun
    key: list[str]
    extracted_at: datetime
    changes: Changes
    """With a bare file name as its path, so that the state can be moved."""
    # Release 0.2 wrote none of the fields below, and passes over them.
    is_first: bool = False
    """It has every row as an insert. Its number is over 1 if the task had another state before."""
    stale_columns: list[str] | None = None
    """Those that are ignored, or were dropped. A target may hold outdated values in them."""
    postgres_types: dict[str, str] = {}
    fingerprint: str = ""
    """Of a database source: its query, and the declared types of its columns."""


class _Versioned(msgspec.Struct):
    format: int


class StateStore:
    def __init__(self, path: str | os.PathLike[str], engine: EngineChoice) -> None:
        if store := _COPYING_RENAME.match(os.fspath(path)):
            raise InputError(f"the state needs a file system that renames a folder in one step; {store[0]} does not")
        self.root = locate(path, engine)
        self._work = self.root / "_work"

    def __str__(self) -> str:
        return str(self.root)

    def numbers(self) -> list[int]:
        return sorted(int(name) for name in self.root.names() if re.fullmatch("[0-9]{10}", name))

    def head(self) -> int:
        return max(self.numbers(), default=0)

    def folder(self, number: int) -> Place:
        return self.root / f"{number:010}"

    def read(self, number: int) -> Commit:
        record = self.folder(number) / RECORD
        content = record.read()
        try:
            if (format := msgspec.json.decode(content, type=_Versioned).format) != FORMAT:
                raise InputError(f"{record} has format {format}, and this release reads format {FORMAT}: upgrade it")
            commit = msgspec.json.decode(content, type=Commit)
        except msgspec.DecodeError as error:
            raise InputError(f"{record} is damaged: {error}") from None
        path = str(self.folder(number) / commit.changes.path)
        return replace(commit, changes=replace(commit.changes, path=path, sequence=number))

    def history(self, head: int) -> Iterator[Commit]:
        """From `head` back to the oldest that is kept."""
        return (self.read(number) for number in reversed(self.numbers()) if number <= head)

    def workplace(self, number: int) -> Place:
        return self._work / f"{number:010}-{uuid4().hex}"

    def commit(self, draft: Place, commit: Commit, number: int, readers: int) -> bool:
        """False if another run took the number.

        A free name is not enough, as it may have been taken and pruned. But the draft exists before the head is
        checked, and pruning removes a number's drafts before it frees the number.
        """
        (draft / RECORD).write(msgspec.json.format(msgspec.json.encode(commit)))
        draft.restrict(readers)
        return self.head() == (0 if commit.is_first else number - 1) and draft.claim(self.folder(number))

    def prune(self, before: datetime) -> None:
        """Remove drafts of taken numbers, every snapshot but the latest, and changes extracted before that time."""
        *older, head = self.numbers()
        for name in self._work.names():
            if re.fullmatch("[0-9]{10}-[0-9a-f]{32}", name) and int(name[:10]) <= head:
                self._discard(self._work / name)
        stale = []
        for number in reversed(older):
            if not (snapshot := self.folder(number) / SNAPSHOT).exists():
                break
            stale.append(snapshot)
        for snapshot in reversed(stale):  # oldest first, so that a kill leaves no gap for the search above to stop at
            snapshot.remove()
        for number in older:
            if self.read(number).extracted_at >= before:
                break
            self._discard(self.folder(number))

    def _discard(self, folder: Place) -> None:
        """Renames the folder before deleting it, so that no reader finds half of it."""
        trash = self.workplace(0)
        folder.claim(trash)
        trash.remove()


def changes_since(state: str | os.PathLike[str], sequence: int, *, engine: EngineChoice = "duckdb") -> list[Changes]:
    """The operator's results after number `sequence`, oldest first. Pass 0 for all.

    A target that stores the last number it applied, in the transaction that applies it, gets every change once.
    """
    with plain_file_errors():
        kept = StateStore(state, engine)
        numbers = kept.numbers()
        if not numbers:
            raise InputError(f"{kept} holds no state")
        if sequence > (head := numbers[-1]):
            raise InputError(f"{kept} has no result {sequence}, only {head}: was it removed, or is it another state?")
        if sequence < numbers[0] and kept.read(numbers[0]).is_first:
            if sequence:
                raise InputError(
                    f"{kept} started over after result {sequence}, and has every row as an insert: "
                    "empty the target, and go on from 0"
                )
            sequence = numbers[0] - 1
        if sequence + 1 < numbers[0]:
            raise InputError(
                f"result {sequence + 1} was pruned from {kept}: reload the target from "
                f"{kept.folder(head) / SNAPSHOT}, and go on from {head}"
            )
        return [kept.read(number).changes for number in range(sequence + 1, head + 1)]
