"""CSV into Parquet. Every value stays text, so that 007 is not 7 and no digit is lost."""

from __future__ import annotations

import csv
import gzip
import io
import json
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import duckdb

from ...core.errors import InputError
from ..csv_layout import SEPARATORS
from ..fields import listed
from .columns import check_names, folded
from .csv_tidy import ROW_BYTES, tidy_csv, wrong_encoding
from .duck import cause, file_literal, literal
from .places import LocalPlace
from .workspace import Workspace

HEADER_LINES = 100
HEADER_BYTES = 2**17  # the csv module's limit for a field


@dataclass(frozen=True)
class Header:
    names: list[str]
    separator: str
    last_line: int
    line_end: str


def scan(path: Path, columns: int, header: Header | None = None) -> str:
    """Nothing is guessed. An empty field is NULL, and "" is the empty string.

    A file with no header must be known to be well formed. It gets the serial reader, which copes with long values but
    overlooks a last quote that is not closed.
    """
    layout = "new_line = '\\n', parallel = false"
    if header:
        layout = f"new_line = {header.line_end!r}, delim = {literal(header.separator)}, skip = 1"
    types = ", ".join(f"c{number}: 'VARCHAR'" for number in range(columns))
    return (
        f"read_csv({file_literal(path)}, columns = {{{types}}}, {layout}, quote = '\"', escape = '\"', header = false, "
        "auto_detect = false, allow_quoted_nulls = false, hive_partitioning = false, compression = 'none', "
        f"max_line_size = {ROW_BYTES}, buffer_size = {2 * ROW_BYTES})"
    )


def csv_to_parquet(work: Workspace, path: Path, label: str, target: Path, compressed: bool) -> None:
    path = _as_utf8(work, path, label)
    header = _header(path, work.options.key, label)
    names = [name.strip() or f"column{number}" for number, name in enumerate(header.names, 1)]
    check_names(names, label)
    convert = partial(_convert, work, header, names, target, compressed)
    # DuckDB is quick, but wants one kind of line end and no short lines, and often cannot say where it failed.
    if len(header.separator) == 1 and not _has_long_line(path):
        with suppress(duckdb.InvalidInputException, duckdb.NotImplementedException):
            body = _from_line(path, header.last_line, work.spare_file()) if header.last_line > 1 else path
            convert(scan(body, len(names), header))
            return
    tidy_csv(path, header.last_line, header.separator, len(names), label, tidy := work.spare_file())
    try:
        convert(scan(tidy, len(names)))
    except duckdb.InvalidInputException as error:
        raise InputError(f"cannot read {label}: {cause(error)}") from None


def _has_long_line(path: Path) -> bool:
    """DuckDB's parallel reader silently drops a last line that is over its limit. No such line fits between probes."""
    step = ROW_BYTES // 2
    with path.open("rb") as file:
        for offset in range(0, path.stat().st_size, step):
            file.seek(offset)
            if len(file.readline(step)) == step:
                return True
    return False


def _from_line(path: Path, number: int, target: Path) -> Path:
    """With a plain first line in place of those up to that one, which DuckDB would count differently."""
    with path.open(encoding="latin-1", newline="") as source, target.open("w", encoding="latin-1", newline="") as copy:
        *_, last = islice(source, number)
        copy.write("header" + _line_end(last))
        shutil.copyfileobj(source, copy)
    return target


def _line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :] or "\n"


def _convert(work: Workspace, header: Header, names: list[str], target: Path, compressed: bool, rows: str) -> None:
    filled = [f"coalesce(trim(c{number}), '') <> ''" for number in range(len(names))]
    unnamed = [number for number, name in enumerate(header.names) if not name.strip()]
    unused = set()
    if unnamed:  # a spreadsheet's stray separators, unless there are values under them
        (used,) = work.duck.fetch(f"SELECT {', '.join(f'bool_or({filled[number]})' for number in unnamed)} FROM {rows}")
        unused = {number for number, has_values in zip(unnamed, used, strict=True) if not has_values}
    kept = [number for number in range(len(names)) if number not in unused]
    whole_row = f"concat({', '.join(f'c{number}' for number in kept)})"
    not_blank = f"CASE WHEN c{kept[0]} > '!' THEN TRUE ELSE trim({whole_row}) <> '' END"  # the first test is quicker
    query = f"SELECT {', '.join(f'c{number}' for number in kept)} FROM {rows} WHERE {not_blank}"
    work.duck.write_table(query, [names[number] for number in kept], LocalPlace(target), compressed)


def _as_utf8(work: Workspace, path: Path, label: str) -> Path:
    zipped = LocalPlace(path).read(2) == b"\x1f\x8b"
    try:
        with gzip.open(path) if zipped else path.open("rb") as file:
            encoding = work.options.encoding or json.detect_encoding(file.read(4))  # by the byte-order mark
            if encoding in ("utf-8", "utf-8-sig") and not zipped:
                return path
            file.seek(0)
            plain = work.spare_file()
            with plain.open("w", encoding="utf-8", newline="") as copy:
                shutil.copyfileobj(io.TextIOWrapper(file, encoding, newline=""), copy)
            return plain
    except UnicodeError:
        raise wrong_encoding(label, encoding) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{label} is damaged or cut short: {error}") from None


def _header(path: Path, key: tuple[str, ...], label: str) -> Header:
    """The first row that names the key. That settles the separator too, and passes over any title."""
    start = LocalPlace(path).read(HEADER_BYTES).decode("utf-8-sig", errors="replace")
    candidates = [header for separator in SEPARATORS for header in _first_rows(start, separator)]
    if not candidates:
        raise InputError(f"{label} is empty: it has not even a header")
    wanted = set(map(folded, key))
    if found := [header for header in candidates if wanted <= set(map(folded, header.names))]:
        # A title may be the key's name and nothing else.
        header = min(found, key=lambda each: (sum(map(bool, each.names)) == 1, each.last_line, -len(each.names)))
        if "\ufffd" in "".join(header.names):
            raise wrong_encoding(label, "utf-8")
        return header
    if "\ufffd" in start[:-1] or "\0" in start:
        raise wrong_encoding(label, "utf-8")
    likely = max(candidates, key=lambda each: (len(each.names), -each.last_line))
    raise InputError(f"{label} has no header with {listed(key)}; its columns seem to be {listed(likely.names)}")


def _first_rows(start: str, separator: str) -> Iterator[Header]:
    lines = list(islice(io.StringIO(start, newline=""), HEADER_LINES))
    reader = csv.reader(lines, delimiter=separator)
    for names in reader:
        line = lines[reader.line_num - 1]
        if names[1:] and all(re.match(" [^ ]", name) for name in names[1:]):  # typed with a space after each separator
            unquoted = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield Header(unquoted, separator + " ", reader.line_num, _line_end(line))
        elif any(name.strip() for name in names):
            yield Header(names, separator, reader.line_num, _line_end(line))
