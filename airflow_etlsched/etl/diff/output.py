"""The result in the format that was asked for."""

from __future__ import annotations

import codecs
import shutil

from ..io.csv.formulas import FORMULA, NUMBER
from ..io.storage import LocalPlace, Place
from .changes import Changes
from .comparison import Comparison
from .workspace import Workspace


def write_result(work: Workspace, comparison: Comparison, target: Place, whole: bool = True) -> Changes:
    if work.options.format == "parquet":
        return comparison.write_changes(target, whole)
    from .duck import literal

    parquet = work.folder / "changes.parquet"
    changes = comparison.write_changes(parquet, whole)
    table = work.duck.read(LocalPlace(parquet.local_file(work.spare_file())), "the result")
    values = []
    for column in table.columns:
        value, name = column.sql, column.name
        if work.options.for_spreadsheet:
            name = work.duck.fetch(f"SELECT {_inert(literal(name))}")[0][0]
            value = _inert(value) if column.type.kind == "text" else value
        values.append(f"{value} AS {work.duck.quote(name)}")
    file = work.spare_file()
    work.duck.fetch(f"COPY (SELECT {', '.join(values)} FROM {table.sql}) TO {literal(file)} (FORMAT csv, HEADER)")
    if work.options.for_spreadsheet:  # without the mark, Excel reads another encoding
        with file.open("rb") as plain, (file := work.spare_file()).open("wb") as marked:
            marked.write(codecs.BOM_UTF8)
            shutil.copyfileobj(plain, marked)
    target.take(file)
    return changes


def _inert(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    risky = f"regexp_matches({text}, '{FORMULA}') AND NOT regexp_matches({text}, '{NUMBER}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"
