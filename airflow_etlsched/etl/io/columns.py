"""The one rule by which a name finds its column, in every tool."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache

from ...core.errors import InputError

NAMES_SHOWN = 20


@lru_cache(maxsize=4096)
def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip()).casefold()


def listed(names: Collection[object]) -> str:
    shown = [repr(name) for name in names][:NAMES_SHOWN]
    return (", ".join(shown) or "none") + (", ..." if len(names) > NAMES_SHOWN else "")


def find_column(name: str, fields: Collection[str]) -> str | None:
    """`order_id` finds `Order ID`, unless there is an `order_id` too."""
    if name in fields:
        return name
    alike = [field for field in fields if isinstance(field, str) and _loosely(field) == _loosely(name)]
    if len(alike) > 1:
        raise InputError(f"{name!r} could mean any of the columns {listed(alike)}")
    return alike[0] if alike else None


def require_column(name: str, fields: Collection[str]) -> str:
    if (found := find_column(name, fields)) is None:
        raise InputError(f"there is no column {name!r}; the columns are {listed(fields)}")
    return found


def require_distinct(names: Sequence[str]) -> None:
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"more than one column is named {listed(twice)}")


def pair_columns(names: Iterable[str], others: Iterable[str]) -> dict[str, str]:
    """The column among `others` that each name finds, if any. No two names find the same one."""
    names, others = dict.fromkeys(names), dict.fromkeys(others)
    pairs = {name: name for name in names if name in others}
    free = defaultdict(list)
    for other in others:
        if other not in names:
            free[_loosely(other)].append(other)
    for name in names:
        if name not in pairs and (found := find_column(name, free[_loosely(name)])) is not None:
            pairs[name] = found
    if twice := [name for name, count in Counter(pairs.values()).items() if count > 1]:
        raise InputError(
            f"{twice[0]!r} could mean any of the columns {listed([n for n in pairs if pairs[n] == twice[0]])}"
        )
    return pairs
