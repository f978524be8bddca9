"""The rules in force from `[etlsched] hints_file`, which is read again when it changes."""

from __future__ import annotations

import logging
import stat
import threading
from functools import cache
from pathlib import Path

from ...core.errors import InputError
from ..settings import hints_path
from .hint_rules import HintRule, read_rules

MAX_BYTES = 1_000_000  # it is parsed inside a scheduler's loop

log = logging.getLogger(__name__)


def current_rules() -> tuple[HintRule, ...]:
    path = hints_path()
    return _file_at(path).rules() if path else ()


class _HintsFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rules: tuple[HintRule, ...] = ()
        self._stamp: tuple[int, ...] | None = None
        self._problem: str | None = None
        self._lock = threading.Lock()  # the API server answers in several threads

    def rules(self) -> tuple[HintRule, ...]:
        with self._lock:
            try:
                self._read_if_changed()
            except OSError as error:
                self._stamp = None  # it may pass without the file changing, so try again
                self._report(error.strerror or str(error))
            except Exception as error:  # no file may end planning
                self._report(str(error))
            return self._rules

    def _read_if_changed(self) -> None:
        status = self._path.stat()
        # Copying can keep the modification time, and Kubernetes swaps a link to update a ConfigMap.
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if stamp == self._stamp:
            return
        self._stamp = stamp
        if not stat.S_ISREG(status.st_mode):  # reading a pipe would block
            raise InputError("not a regular file")
        if status.st_size > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES:,} bytes")
        data = self._path.read_bytes()
        try:
            text = data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"line {line}: not UTF-8 text") from None
        self._rules, self._problem = read_rules(text), None

    def _report(self, problem: str) -> None:
        if problem != self._problem:
            self._problem = problem
            outcome = "its last good version stays in force" if self._rules else "it gives no hints"
            log.warning("etlsched: hints_file %s: %s; %s", self._path, problem, outcome)


@cache
def _file_at(path: Path) -> _HintsFile:
    """One for the process, so that all its readers share the last good version and one message."""
    return _HintsFile(path)
