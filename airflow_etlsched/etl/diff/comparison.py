"""The difference of two tables: the checks, then one outer join on the key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from ...core.errors import InputError
from ..io.storage import Place
from .changes import Changes
from .columns import CHANGE, ColumnMatch, Pair, match_columns
from .engine import Relation, RelationColumn
from .values import converted, same, same_instant
from .workspace import Workspace

USUAL_SHRINK = 0.1
USUAL_LOST_ROWS = 3  # so that a small table can lose a row
EXAMPLES = 5
EXAMPLE_LENGTH = 60


class Comparison:
    """In its SQL, `o` is the old side and `n` the new. Both have the key as k0, k1 and so on, in one type."""

    def __init__(self, work: Workspace, old: Relation | None, new: Relation, untyped: bool = False) -> None:
        self._work, self._engine, self._new, self._untyped = work, work.engine, new, untyped
        self._old = old or replace(new, rows=0)
        self.layout: ColumnMatch = match_columns(self._old, new, work.options)
        self._key = [RelationColumn(pair.new.name, pair.type, f"k{n}") for n, pair in enumerate(self.layout.keys)]
        self._old_rows = self._keyed(self._old, [pair.old for pair in self.layout.keys if pair.old])
        self._new_rows = self._keyed(new, [pair.new for pair in self.layout.keys])
        self._key_list = ", ".join(column.sql for column in self._key)
        self._on = " AND ".join(f"o.{column.sql} = n.{column.sql}" for column in self._key)

    def write_changes(self, target: Place, whole: bool = True, resend: bool = False) -> Changes:
        """As Parquet, sorted by key. Unless the new side is `whole`, a row that it lacks is not deleted.

        With `resend`, every row that both sides have is an update.
        """
        old, new, layout = self._old, self._new, self.layout
        if whole:
            self._check_loss(old.rows - new.rows)
        self._work.options.announce("Checking the keys")
        self._check_key(self._new_rows, new.label)
        if old.rows:
            changed = self._engine.store(self._joins(whole, resend))
            counts = dict(self._engine.fetch(f"SELECT change, count(*) FROM {changed} GROUP BY change"))
            if whole:
                self._check_old_key(changed, counts.get("insert", 0), counts.get("delete", 0))
                self._check_loss(counts.get("delete", 0))
        else:
            values = "".join(f", {pair.new.sql} AS v{n}" for n, pair in enumerate(layout.pairs))
            changed = f"(SELECT 'insert' AS change {values} FROM {new.sql})"
            counts = {"insert": new.rows}

        self._work.options.announce("Writing the changes")
        self._engine.write_file(
            f"SELECT {''.join(f'v{n}, ' for n in range(len(layout.pairs)))} change FROM {changed}",
            [*(pair.new.name for pair in layout.pairs), CHANGE],
            [self._result_column(pair) for pair in layout.keys],
            target,
        )
        return Changes(
            inserted=counts.get("insert", 0),
            updated=counts.get("update", 0),
            deleted=counts.get("delete", 0),
            old_rows=old.rows,
            new_rows=new.rows,
            added_columns=layout.added,
            dropped_columns=layout.dropped,
            retyped_columns=layout.retyped,
        )

    def write_merged(self, target: Place) -> None:
        """The new rows, and the old ones that they do not replace. Both sides must have the same columns."""
        pairs = self.layout.pairs
        recent = f"SELECT {', '.join(pair.new.sql for pair in pairs)} FROM {self._new.sql}"
        kept = f"SELECT {', '.join(pair.old.sql for pair in pairs if pair.old)} FROM {self._old_rows} o"
        replaced = f"SELECT 1 FROM {self._new_rows} n WHERE {self._on}"
        query = f"{kept} WHERE NOT EXISTS ({replaced}) UNION ALL {recent}"
        self._engine.write_table(query, [pair.new.name for pair in pairs], target)

    def _keyed(self, table: Relation, key: list[RelationColumn]) -> str:
        values = (
            f"{converted(self._engine, column.sql, column.type, common.type)} AS {common.sql}"
            for column, common in zip(key, self._key, strict=True)
        )
        return f"(SELECT *, {', '.join(values)} FROM {table.sql})"

    def _result_column(self, pair: Pair) -> str:
        return f"v{self.layout.pairs.index(pair)}"

    def _joins(self, whole: bool, resend: bool) -> Iterator[str]:
        change = "CASE WHEN n.k0 IS NULL THEN 'delete' WHEN o.k0 IS NULL THEN 'insert' ELSE 'update' END AS change"
        values = ", ".join(f"{self._value(pair)} AS v{n}" for n, pair in enumerate(self.layout.pairs))
        differences = [self._differs(pair) for pair in self.layout.pairs if pair.compared]
        wanted = "TRUE" if resend else _any(["n.k0 IS NULL", "o.k0 IS NULL", *differences])
        slices = self._engine.slices(self._old, self._old_rows, self._new_rows, self._key[0]) if whole else ["TRUE"]
        for number, condition in enumerate(slices, 1):
            self._work.options.announce("Comparing" + (f" part {number} of {len(slices)}" if slices[1:] else ""))
            old, new = (f"(SELECT * FROM {rows} WHERE {condition})" for rows in (self._old_rows, self._new_rows))
            join = f"{old} o {'FULL' if whole else 'RIGHT'} JOIN {new} n ON {self._on}"
            yield f"SELECT {change}, {values} FROM {join} WHERE {wanted}"

    def _value(self, pair: Pair) -> str:
        """A deleted row keeps its last values."""
        if pair in self.layout.keys:
            key = self._key[self.layout.keys.index(pair)].sql
            return f"coalesce(n.{key}, o.{key})"
        if not pair.old:
            return f"n.{pair.new.sql}"
        last = converted(self._engine, f"o.{pair.old.sql}", pair.old.type, pair.type)
        if not self._new.rows:
            return last
        return f"CASE WHEN n.k0 IS NULL THEN {last} ELSE n.{pair.new.sql} END"

    def _differs(self, pair: Pair) -> str:
        if not self._new.rows:
            return "FALSE"
        new = f"n.{pair.new.sql}"
        if not pair.old:
            return f"{new} IS NOT NULL"
        old = f"o.{pair.old.sql}"
        unchanged = same(self._engine, old, pair.old.type, new, pair.new.type)
        if self._untyped and pair.old.type.kind == pair.new.type.kind == "text":
            return f"CASE WHEN {unchanged} THEN FALSE ELSE NOT {same_instant(self._engine, old, new)} END"
        return f"NOT {unchanged}"

    def _check_loss(self, lost: int) -> None:
        """Inserts do not make up for lost rows: an export that changes how keys are spelled keeps its size."""
        old, new, share = self._old.rows, self._new.rows, self._work.options.max_shrink
        usual = max(USUAL_SHRINK * old, USUAL_LOST_ROWS) if new else 0
        if lost > (usual if share is None else share * old) + 1e-6:
            needed = -(-100 * lost // old)
            problem = f"looks {'cut short' if new else 'empty'}: it has {new:,} rows where there were {old:,}."
            if lost > old - new:
                problem = f"lacks {lost:,} of the {old:,} keys that there were: are they spelled another way?"
            raise InputError(
                f"{self._new.label} {problem} "
                f"If they were really deleted, allow it with --max-shrink {needed}% or max_shrink='{needed}%'"
            )

    def _check_key(self, rows: str, label: str) -> None:
        names = ", ".join(repr(column.name) for column in self._key)
        texts = ", ".join(f"substr(CAST({column.sql} AS STRING), 1, {EXAMPLE_LENGTH})" for column in self._key)
        missing = " OR ".join(f"{column.sql} IS NULL" for column in self._key)
        ((count,),) = self._engine.fetch(f"SELECT count(*) FROM {rows} WHERE {missing}")
        if count:  # the examples show no other column, since any may hold secrets
            numbered = self._engine.numbered.format(rows=rows)
            found = self._engine.fetch(f"SELECT {texts}, place FROM {numbered} WHERE {missing} LIMIT {EXAMPLES}")
            examples = ", ".join(f"{_shown(row[:-1])} in row {row[-1]:,}" for row in found)
            raise InputError(f"{label} has a NULL or empty key ({names}) in {count:,} of its rows, such as {examples}")
        if self._engine.surely_unique(rows, self._key):
            return
        if found := self._engine.fetch(
            f"SELECT {texts}, count(*) FROM {rows} "
            f"GROUP BY {self._key_list} HAVING count(*) > 1 ORDER BY {self._key_list} LIMIT {EXAMPLES}"
        ):
            examples = ", ".join(f"{_shown(row[:-1])} in {row[-1]:,} rows" for row in found)
            raise InputError(f"{label} has duplicate keys ({names}), such as {examples}")

    def _check_old_key(self, changed: str, inserted: int, deleted: int) -> None:
        """Checks the old side's key from the join's counts, which is cheaper than grouping by it.

        The new keys are unique, so as many old rows as new ones found a partner only if no two share theirs. That
        leaves the deleted rows.
        """
        key = [self._result_column(pair) for pair in self.layout.keys]
        suspect = " OR ".join(["count(*) > 1", *(f"{column} IS NULL" for column in key)])
        among_deleted = f"SELECT 1 FROM {changed} WHERE change = 'delete' GROUP BY {', '.join(key)} HAVING {suspect}"
        if self._old.rows - deleted != self._new.rows - inserted or self._engine.fetch(f"{among_deleted} LIMIT 1"):
            self._check_key(self._old_rows, self._old.label)
            raise InputError(f"{self._old.label} or {self._new.label} changed while it was being read")


def _any(conditions: list[str]) -> str:
    """Joins with OR as a balanced tree, because parsers limit depth and a table may be very wide."""
    half = len(conditions) // 2
    return f"({_any(conditions[:half])} OR {_any(conditions[half:])})" if half else conditions[0]


def _shown(values: tuple[str | None, ...]) -> str:
    return "(" + ", ".join("NULL" if value is None else repr(value) for value in values) + ")"
