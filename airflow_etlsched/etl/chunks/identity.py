"""What makes a job the same job: its functions' code, and the values that they take from around them."""

from __future__ import annotations

import hashlib
import inspect
import pickle
import secrets
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import msgspec

MAX_DEPTH = 100
LARGE = 1000  # items, above which plain data is worth encoding in one call

Seen = dict[int, tuple[object, bytes]]  # by id; it keeps its objects alive, so that no other takes their ids

_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
_WRITES = ("rollback", "execute", "write", "writerow", "put_nowait")  # connections, open files, queues
_LIBRARIES = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})


def identify(name: str, value: object) -> dict[str, str]:
    """A digest for each part, so that the part that has changed can be named."""
    function = inspect.unwrap(value) if isinstance(value, FunctionType) else value
    parts = dict(_parts(function)) if isinstance(function, FunctionType) else {"": function}
    seen: Seen = {id(function): (function, b"itself")} if isinstance(function, FunctionType) else {}
    return {
        (f"{part} of {name}" if part else name): hashlib.sha256(_describe(each, seen)).hexdigest()
        for part, each in parts.items()
    }


def _parts(function: FunctionType) -> Iterator[tuple[str, object]]:
    code = function.__code__
    yield "code", (function.__qualname__, code, function.__defaults__, function.__kwdefaults__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            yield f"variable {name}", cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    names = _names(code)
    for name in sorted(names & function.__globals__.keys()):
        yield f"variable {name}", (value := function.__globals__[name])
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            yield from ((f"variable {name}.{each}", vars(value)[each]) for each in sorted(names & vars(value).keys()))


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(each) for each in code.co_consts if isinstance(each, CodeType)))


def _is_library(module: str | None) -> bool:
    """Library code is identified by its name alone, since its caches and counters differ on every try."""
    package = (module or "").partition(".")[0]
    if package in ("airflow", "airflow_etlsched") or (package in sys.stdlib_module_names and package != "__main__"):
        return True
    return str(getattr(sys.modules.get(module or ""), "__file__", "")).startswith(_LIBRARIES)


def _describe(value: Any, seen: Seen, depth: int = 0) -> bytes:
    if type(value) in _PLAIN:
        return repr(value).encode()
    if id(value) in seen or depth > MAX_DEPTH:
        return seen.get(id(value), (None, b"..."))[1]
    seen[id(value)] = value, b"itself"
    contents = _contents(value)
    if not isinstance(contents, bytes):
        described = [_describe(each, seen, depth + 1) for each in contents]
        if isinstance(value, set | frozenset):  # their order differs from one process to the next
            described.sort()
        contents = b",".join(described)
    seen[id(value)] = value, hashlib.sha256(type(value).__qualname__.encode() + contents).digest()
    return seen[id(value)][1]


def _contents(value: Any) -> bytes | list[Any]:
    """The values that this value consists of, or else bytes that identify it."""
    kind = type(value)
    if kind.__module__.startswith(("airflow.", "structlog.")) or (kind is dict and {"ti", "dag_run"} <= value.keys()):
        # Airflow's context differs on every try, which must not count as a change of the job.
        return [getattr(value, "path", None)] if hasattr(kind, "fs") else b""
    if isinstance(value, ModuleType):
        return value.__name__.encode()
    if isinstance(value, type):
        return [value.__qualname__, *([] if _is_library(value.__module__) else _methods(value))]
    if isinstance(value, FunctionType):
        if _is_library(value.__module__) and not value.__closure__:
            return value.__qualname__.encode()
        return [each for _, each in _parts(value)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names, value.co_varnames]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if kind in (dict, list, tuple) and len(value) > LARGE:
        with suppress(TypeError, OverflowError, RecursionError, UnicodeError):
            return msgspec.msgpack.encode(value)
    if isinstance(value, Mapping):
        return [*value.keys(), *value.values()]
    if isinstance(value, list | tuple | set | frozenset):
        return list(value)
    if not _is_library(kind.__module__) and hasattr(value, "__dict__"):
        return [kind, vars(value)]
    if any(hasattr(kind, name) for name in _WRITES) and not _is_standard(value):
        # A connection or open file: what earlier tries wrote to it may be undone, so the job always starts over.
        return secrets.token_bytes(8)
    try:
        return pickle.dumps(value, 5)
    except Exception:  # a lock, a client or the like
        return b""


def _methods(kind: type) -> list[object]:
    return [each for each in vars(kind).values() if isinstance(each, FunctionType) or type(each) in _PLAIN]


def _is_standard(stream: object) -> bool:
    return any(stream is each for each in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__))
