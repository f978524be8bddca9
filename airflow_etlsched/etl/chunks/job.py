"""A job's functions and options, and how a row becomes a call."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from ...core.errors import InputError
from ..options import Duration, read_count, read_function, read_seconds
from ..parameters import Parameters, name_of

SCRATCH = "scratch"

Work = Callable[..., Any]
Reduce = Callable[[Iterator[Any]], Any]


class ChunkJob:
    def __init__(
        self,
        work: Work,
        *,
        setup: Callable[[], Any] | None,
        until: Callable[..., object] | None,
        chunk_size: int | None,
        chunk_limit: Duration | None,
        pause: Duration,
        batched: bool,
        scratch: bool,
    ) -> None:
        self.work = read_function("work", work)
        self.setup = setup and read_function("setup", setup, may_generate=True)
        self.open_chunk = contextmanager(setup) if inspect.isgeneratorfunction(setup) else self.setup
        self.until = until and read_function("until", until)
        self.is_last = self.until and _taking_a_result(self.until)
        self.chunk_size = None if chunk_size is None else read_count("chunk_size", chunk_size)
        self.chunk_limit = math.inf if chunk_limit is None else read_seconds("chunk_limit", chunk_limit)
        self.pause = read_seconds("pause", pause)
        self.batched, self.scratch = batched, scratch
        self._parameters = Parameters(work, leading=int(setup is not None), reserved=[SCRATCH] if scratch else [])
        self._bind = lru_cache(maxsize=256)(self._parameters.bind)
        if scratch and not self._parameters.accepts(SCRATCH):
            raise InputError(f"with scratch=True, {name_of(work)} needs a parameter named {SCRATCH!r}")

    def call(self, row: Any, leading: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
        """A mapping's or named tuple's fields go by name, a plain tuple's by position, and anything else as it is."""
        if type(row) is not dict:
            if type(row) in _PLAIN:
                return self.work(*leading, row, **keywords)
            if hasattr(row, "_asdict"):
                call, fields = self._bind(row._fields)
                named = row._asdict()
                return call(*leading, *[row if field is None else named[field] for field in fields], **keywords)
            if isinstance(row, tuple) and not self._parameters.wants_whole_row:
                return self.work(*leading, *row, **keywords)
            if not isinstance(row, Mapping) and type(row).__module__ != "sqlite3":
                return self.work(*leading, row, **keywords)
        call, fields = self._bind(tuple(row.keys()))
        return call(*leading, *[row if field is None else row[field] for field in fields], **keywords)


_PLAIN = frozenset({int, str, float, list})


def _takes_one_argument(function: Callable[..., object]) -> bool:
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        return False
    except ValueError:  # some built-in functions do not say
        pass
    return True


def _taking_a_result(until: Callable[..., object]) -> Callable[[Any], object]:
    """Lets `until` take no argument, for a condition on the time or on a flag."""
    return until if _takes_one_argument(until) else lambda _: until()


def read_reduce(reduce: Reduce) -> Reduce:
    if not _takes_one_argument(read_function("reduce", reduce, may_generate=True)):
        raise InputError("reduce must take one argument, an iterator over the results, as sum and list do")
    return reduce
