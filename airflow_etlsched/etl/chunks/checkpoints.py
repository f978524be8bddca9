"""Finished chunks, kept between tries in an SQLite file.

A piece is used again only by the same job, for the same rows at the same place in the input.
"""

from __future__ import annotations

import hashlib
import json
import logging
import pickle
import secrets
import shutil
import sqlite3
import sys
from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from ...core.errors import InputError

FORMAT = 1
PICKLE_PROTOCOL = 5
CHECK_PAYOFF = 50  # the job is identified again after this many times as long as that takes
FILE_NAME = "progress.sqlite"
_TABLES = f"""
    BEGIN;
    CREATE TABLE job (identity TEXT NOT NULL);
    CREATE TABLE piece (
        start INTEGER PRIMARY KEY,
        count INTEGER NOT NULL,
        digest BLOB NOT NULL,  -- of its rows
        open_at INTEGER,       -- the worker whose chunk may yet be rolled back
        results BLOB NOT NULL  -- a pickled list
    );
    CREATE INDEX unsettled ON piece (open_at) WHERE open_at IS NOT NULL;
    PRAGMA user_version = {FORMAT};
    COMMIT;
"""

Identity = dict[str, str]

log = logging.getLogger(__name__)


class Checkpoints:
    """Where a job records its finished rows. This base class records nothing."""

    folder: Path | None = None
    rows_restored = 0

    def marks(self, rows: Sequence[Any]) -> list[bytes]:
        """A digest of each row, by which a retry recognises it."""
        return []

    def next_saved(self, index: int) -> int:
        return sys.maxsize

    def rows_saved_at(self, start: int) -> int:
        return 0

    def restore(self, start: int, marks: Sequence[bytes]) -> list[Any] | None:
        return None

    def save(self, start: int, marks: Sequence[bytes], results: list[Any], open_at: int | None) -> None:
        """`open_at` is the worker whose chunk may still roll back. Its rows count as finished only after `settle`."""

    def settle(self, slot: int) -> None:
        pass

    def discard(self, slot: int) -> None:
        pass

    def close(self, finished: bool) -> None:
        pass


class SavedCheckpoints(Checkpoints):
    """`identify` says what the job is, part by part. Progress that was saved under another identity is dropped.

    So is that of a job whose identity changes as it runs: it keeps its effects in memory or in an open transaction,
    where the next try would not find them.
    """

    folder: Path
    outlives_job = False  # then whoever sets this calls `remove`

    def __init__(self, folder: Path, identify: Callable[[], Identity], resume: bool = True) -> None:
        self.folder = folder
        self._identify, self._next_check = identify, 0.0
        self._identity = self._identified()
        self._warned = self._given_up = False
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            self._open()
        except sqlite3.OperationalError as problem:
            if "locked" in str(problem):
                raise InputError(f"the same job is running now, and keeps its progress in {folder}") from None
            raise OSError(f"{folder}: {problem}") from None
        except sqlite3.DatabaseError as problem:
            log.warning("etlsched: starting over, because %s is damaged: %s", folder / FILE_NAME, problem)
            (folder / FILE_NAME).unlink()
            self._open()
        self._claim(resume)
        self._counts = dict(self._database.execute("SELECT start, count FROM piece"))
        self._starts = sorted(self._counts)

    def _open(self) -> None:
        self._database = database = sqlite3.connect(self.folder / FILE_NAME, timeout=0, isolation_level=None)
        try:
            database.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = 1")
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise InputError(
                    f"{self.folder} was saved by a later release (format {version}): upgrade, or delete it"
                )
            if not version:
                database.executescript(_TABLES)
            database.execute("DELETE FROM piece WHERE open_at IS NOT NULL")
        except BaseException:
            database.close()
            raise

    def _claim(self, resume: bool) -> None:
        (text,) = self._database.execute("SELECT identity FROM job").fetchone() or ("{}",)
        changed = _differences(earlier := json.loads(text), self._identity)
        if resume and not changed:
            return
        if resume and earlier:
            log.warning("etlsched: starting over, because this changed since the last try: %s", changed)
        self._database.executescript("BEGIN; DELETE FROM piece; DELETE FROM job; COMMIT")
        self._database.execute("INSERT INTO job VALUES (?)", [json.dumps(self._identity)])

    def _identified(self) -> Identity:
        began = perf_counter()
        identity = self._identify()
        self._next_check = began + CHECK_PAYOFF * (perf_counter() - began)
        return identity

    def _check_identity(self) -> None:
        if not self._given_up and (changed := _differences(self._identity, self._identified())):
            self._given_up, self._counts, self._starts = True, {}, []
            self._database.execute("DELETE FROM piece")
            log.warning(
                "etlsched: a retry will redo every row, because what the work does to %s may not outlast this try. "
                "Return results and open connections in `setup`, or vouch for the job by naming it with `job`",
                changed,
            )

    def marks(self, rows: Sequence[Any]) -> list[bytes]:
        try:
            return [hashlib.sha256(pickle.dumps(row, PICKLE_PROTOCOL)).digest() for row in rows]
        except Exception as problem:
            self._warn(problem)
            return [secrets.token_bytes(8)] * len(rows)

    def next_saved(self, index: int) -> int:
        position = bisect_left(self._starts, index)
        return self._starts[position] if position < len(self._starts) else sys.maxsize

    def rows_saved_at(self, start: int) -> int:
        return int(self._counts.get(start, 0))

    def restore(self, start: int, marks: Sequence[bytes]) -> list[Any] | None:
        try:
            query = "SELECT results FROM piece WHERE start = ? AND digest = ?"
            if found := self._database.execute(query, [start, _digest(marks)]).fetchone():
                results: list[Any] = pickle.loads(found[0])
                self.rows_restored += len(marks)
                return results
        except Exception as problem:
            self._warn(problem)
        self._write("DELETE FROM piece WHERE start = ?", start)
        return None

    def save(self, start: int, marks: Sequence[bytes], results: list[Any], open_at: int | None) -> None:
        if perf_counter() >= self._next_check:
            self._check_identity()
        if self._given_up:
            return
        try:
            pickled = pickle.dumps(results, PICKLE_PROTOCOL)
        except Exception as problem:
            return self._warn(problem)
        self._write("REPLACE INTO piece VALUES (?, ?, ?, ?, ?)", start, len(marks), _digest(marks), open_at, pickled)

    def settle(self, slot: int) -> None:
        self._write("UPDATE piece SET open_at = NULL WHERE open_at = ?", slot)

    def discard(self, slot: int) -> None:
        self._database.execute("DELETE FROM piece WHERE open_at = ?", [slot])

    def close(self, finished: bool) -> None:
        if finished and not self.outlives_job:
            self._database.close()
            return self.remove()
        self._check_identity()
        self._database.close()

    def remove(self) -> None:
        (self.folder / FILE_NAME).unlink(missing_ok=True)  # first, so that no result outlives its scratch folder
        shutil.rmtree(self.folder, ignore_errors=True)

    def _write(self, statement: str, *values: object) -> None:
        try:
            self._database.execute(statement, values)
        except (sqlite3.Error, OverflowError) as problem:
            self._warn(problem)

    def _warn(self, problem: Exception) -> None:
        """Failing to save progress does not fail the job."""
        if not self._warned:
            self._warned = True
            log.warning("etlsched: some progress cannot be kept, so a retry will redo those rows: %s", problem)


def _differences(first: Identity, second: Identity) -> str:
    return ", ".join(sorted(part for part in {*first, *second} if first.get(part) != second.get(part)))


def _digest(marks: Sequence[bytes]) -> bytes:
    return hashlib.sha256(b"".join(marks)).digest()
