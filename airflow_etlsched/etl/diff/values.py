"""When two values are the same, as SQL that means the same on every engine. Nothing is hashed."""

from __future__ import annotations

from .engine import Engine
from .types import TEXT, TIMES, Type, scalar

# Text is converted only in these forms: the engines agree on them, and none of them is rounded.
_DATE = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_CLOCK = "[T ]([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.][0-9]{1,6}0{0,3})?"
_ZONE = "(Z|[-+](0[0-9]|1[0-4])(:?[0-5][0-9])?)"
_FLOAT = "-?(0|[1-9][0-9]{0,14})([.][0-9]{1,20})?([eE][-+]?[0-9]{1,2})?|NaN|nan|-?inf|-?Infinity"


def same(engine: Engine, old: str, old_type: Type, new: str, new_type: Type) -> str:
    """Never NULL. A retyped value is the same only if converting it loses nothing."""
    if old_type == new_type:
        return _equal(_comparable(engine, old, old_type), _comparable(engine, new, new_type))
    if old_type.kind == "text":
        return same(engine, new, new_type, old, old_type)
    both_null = f"({old} IS NULL AND {new} IS NULL)"
    if new_type.kind == "text" and old_type.name == "FLOAT":  # read as one, 16777217 would equal 16777216
        return same(engine, f"CAST(CAST({old} AS STRING) AS DOUBLE)", scalar("DOUBLE"), new, new_type)
    if new_type.kind == "text":
        return f"({both_null} OR coalesce({old} = {_parsed(engine, new, old_type)}, FALSE))"
    if not _castable(old_type, new_type):
        return both_null
    forth, back = _cast(old, old_type, new_type), _cast(new, new_type, old_type)
    return f"({_equal(forth, new)} AND {_equal(back, old)})"


def same_instant(engine: Engine, old: str, new: str) -> str:
    """Whether two texts are ISO timestamps of one instant, for sources that have no timestamp type."""
    first, second = (_guarded(engine, text, _DATE + _CLOCK + _ZONE, _instant(engine, text)) for text in (old, new))
    return f"coalesce({first} = {second}, FALSE)"


def converted(engine: Engine, value: str, source: Type, target: Type) -> str:
    """NULL where the target type cannot hold the value exactly."""
    if source == target:
        return value
    if source.kind == "text":
        return _parsed(engine, value, target)
    if target.kind == "text":
        return _spelled(engine, value, source)
    if not _castable(source, target):
        return _null(target)
    cast = _cast(value, source, target)
    return f"CASE WHEN {_equal(_cast(cast, target, source), value)} THEN {cast} END"


def common_key_type(old: Type, new: Type) -> Type | None:
    """A type in which all the keys of both sides stay distinct, if there is one."""
    kinds = {old.kind, new.kind}
    if old == new:
        return new
    if kinds == {"time"}:
        return max(old, new, key=lambda each: TIMES.index(each.name))
    if kinds == {"exact"}:
        plain = all(each.name.endswith(("INT", "INTEGER")) and each.name != "UBIGINT" for each in (old, new))
        return scalar("BIGINT" if plain else f"DECIMAL(38,{max(old.scale, new.scale)})")
    if "text" in kinds and any(each.kind == "exact" or each.name in ("DATE", "UUID") for each in (old, new)):
        return TEXT
    return None


def _equal(left: str, right: str) -> str:
    return f"(({left}) IS NOT DISTINCT FROM ({right}))"


def _null(type: Type) -> str:
    return f"CAST(NULL AS {type.sql})"


def _comparable(engine: Engine, value: str, type: Type, depth: int = 0) -> str:
    """Maps become sorted lists, since their order means nothing. Intervals become text, or 30 days equal a month."""
    if not _needs_rewriting(type):
        return value
    if not type.parts:
        return f"CAST({value} AS STRING)"
    item = f"item{depth}"
    if type.kind == "list":
        return engine.each.format(items=value, item=item, result=_comparable(engine, item, type.parts[0][1], depth + 1))
    owner = item if type.kind == "map" else value
    fields = (_comparable(engine, f"({owner}).{engine.quote(name)}", part, depth + 1) for name, part in type.parts)
    record = f"{engine.record}({', '.join(fields)})"
    if type.kind == "struct":
        return f"CASE WHEN {value} IS NOT NULL THEN {record} END"
    return f"array_sort({engine.each.format(items=f'map_entries({value})', item=item, result=record)})"


def _needs_rewriting(type: Type) -> bool:
    return type.kind == "map" or type.name == "INTERVAL" or any(_needs_rewriting(part) for _, part in type.parts)


def _castable(source: Type, target: Type) -> bool:
    kinds = {source.kind, target.kind}
    if kinds in ({"list"}, {"struct"}):
        return len(source.parts) == len(target.parts) and all(
            name == other_name and _castable(part, other)
            for (name, part), (other_name, other) in zip(source.parts, target.parts, strict=True)
        )
    return kinds <= {"exact", "float"} or kinds == {"time"} or (source == target and not _needs_rewriting(source))


def _cast(value: str, source: Type, target: Type) -> str:
    names = (source.name, target.name)
    if "float" in (source.kind, target.kind) and any(name.startswith("DECIMAL") for name in names):
        value = f"CAST({value} AS STRING)"  # directly, each engine rounds in its own way
    return f"try_cast({value} AS {target.sql})"


def _guarded(engine: Engine, text: str, pattern: str, value: str) -> str:
    return f"CASE WHEN {engine.matches.format(text=text, pattern=pattern)} THEN {value} END"


def _instant(engine: Engine, text: str) -> str:
    return f"try_cast({text} AS {engine.instant})"


def _parsed(engine: Engine, text: str, target: Type) -> str:
    if target.kind == "exact":
        pattern = f"-?(0|[1-9][0-9]*)([.][0-9]{{0,{target.scale}}}0*)?"
        source = f"try_cast({text} AS DECIMAL(38,{target.scale}))"
    elif target.kind == "time" and target.name != "DATE":
        pattern, source = f"{_DATE}({_CLOCK}{_ZONE}?)?", _instant(engine, text)
    else:
        patterns = {"FLOAT": _FLOAT, "DOUBLE": _FLOAT, "BOOLEAN": "(?i)true|false", "DATE": _DATE, "UUID": ".{36}"}
        if target.name not in patterns:
            return _null(target)
        pattern, source = patterns[target.name], text
    return _guarded(engine, text, pattern, f"try_cast({source} AS {target.sql})")


def _spelled(engine: Engine, value: str, source: Type) -> str:
    if source.kind == "exact":
        return f"CAST(CAST({value} AS DECIMAL(38,{source.scale})) AS STRING)"
    if source.name.startswith("TIMESTAMPTZ"):
        return f"replace(CAST({value} AS STRING), '+00', '') || '+00'"  # only one engine writes the offset
    if source.kind in ("time", "boolean") or source.name == "UUID":
        return f"CAST({value} AS STRING)"
    return _null(TEXT)  # the engines spell floats and nested values differently
