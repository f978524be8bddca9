"""An engine with room for its unfinished files."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING
from uuid import uuid4

from ...core.errors import InputError
from ..io.storage import LocalPlace, Place
from .engine import Engine
from .options import EngineChoice, Options

if TYPE_CHECKING:
    from .duck import Duck


@dataclass(frozen=True)
class Workspace:
    options: Options
    engine: Engine
    folder: Place
    """The engine can reach it, and a rename moves a file from here to its destination."""
    duck: Duck
    """Whatever the engine, this looks into the files that are on this machine."""
    scratch: Path
    """On this machine."""

    def spare_file(self) -> Path:
        return self.scratch / uuid4().hex


def locate(path: str | os.PathLike[str], engine: EngineChoice) -> Place:
    text = os.path.expanduser(path)
    if not text:
        raise InputError("a path is empty")
    scheme = re.match(r"([A-Za-z][A-Za-z0-9+.-]*)://", text)
    if scheme and re.search(r"://[^/]*:.*@|[?&;]password=", text, re.IGNORECASE):
        raise InputError(f"a {scheme[0]} path must not hold a password; a database is read through a connection id")
    if engine != "duckdb":
        session = _engine_module("spark", "spark").session_for(engine)
        from ..io.hadoop import hadoop_place

        return hadoop_place(session, text)
    if scheme and scheme[1] != "file":
        raise InputError(f"DuckDB reads only this machine's files: use the spark engine for {scheme[0]} paths")
    return LocalPlace(Path(text.removeprefix("file://")).resolve())


@contextmanager
def working_in(folder: Place, options: Options, readers: int) -> Iterator[Workspace]:
    """The folder is made, and is removed however the work ends. `readers` is a mask for its permissions."""
    with ExitStack() as stack:
        stack.callback(_discard, folder)
        folder.make_folder()
        folder.restrict(readers)
        # Not the system's temporary folder if that can be helped: it is often small, or in memory.
        parent = folder.path if isinstance(folder, LocalPlace) else None
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True)))
        engine = duck = stack.enter_context(_engine_module("duck", "etl").running(scratch, options.memory_limit))
        if options.engine != "duckdb":
            engine = stack.enter_context(_engine_module("spark", "spark").running(options.engine))
        yield Workspace(options, engine, folder, duck, scratch)


@contextmanager
def plain_file_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}" if error.filename else str(error)) from error


def _discard(folder: Place) -> None:
    with suppress(OSError):  # it must not hide the result, or the real failure
        folder.remove()


def _engine_module(name: str, extra: str) -> ModuleType:
    try:
        return import_module(f"{__package__}.{name}")
    except ModuleNotFoundError as missing:
        raise InputError(f"{missing.name} is not installed: pip install 'airflow-etlsched[{extra}]'") from None
