import json
import os
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType

import pytest

from airflow_etlsched.etl import InputError, RowFailed, for_every
from airflow_etlsched.etl.chunks import chunk_store, folders

SAMPLE = Path(__file__).parents[3] / "samples" / "chunks-1"

settings = ModuleType("settings")


@pytest.fixture
def broken(tmp_path):
    """While this file exists, the work fails on row 50."""
    (tmp_path / "broken").touch()
    return tmp_path / "broken"


@pytest.fixture
def job(tmp_path):
    return partial(for_every, progress=tmp_path / "progress")


def fail_once(job, broken, /, *arguments, **options):
    with pytest.raises(RowFailed):
        job(*arguments, **options)
    broken.unlink()


def checked(broken, number):
    if number == 50 and broken.exists():
        raise ValueError("broken")
    return number


def test_a_retry_does_each_row_once_and_then_leaves_nothing(job, broken, diary, workers, tmp_path):
    def work(number):
        diary.note(checked(broken, number))
        return -number

    fail_once(job, broken, range(200), work, **workers)
    assert job(iter(range(200)), work, parallel=2) == [-number for number in range(200)]
    assert diary.numbers() == list(range(200))
    assert not list((tmp_path / "progress").iterdir())


@pytest.mark.parametrize("chunk_size", [None, 7])
def test_rows_of_a_chunk_that_was_rolled_back_are_redone(job, broken, diary, workers, chunk_size):
    def transaction():
        rows = []
        yield rows
        for number in rows:
            diary.note(number)

    def work(rows, number):
        rows.append(checked(broken, number))

    fail_once(job, broken, range(100), work, setup=transaction, chunk_size=chunk_size, **workers)
    assert 49 not in diary.numbers() or not chunk_size
    job(range(100), work, setup=transaction, chunk_size=chunk_size, **workers)
    assert diary.numbers() == list(range(100))


def test_progress_survives_a_kill(tmp_path, broken, diary):
    program = f"""
import os, signal
from airflow_etlsched.etl import for_every
KEYS = {{"a", "b", "c"}}
def work(number):
    if number == 55 and os.path.exists({str(broken)!r}):
        os.kill(os.getpid(), signal.SIGKILL)
    with open({str(diary.path)!r}, "a") as file:
        print(number, file=file)
    return len(KEYS)
print(for_every(range(100), work, chunk_size=10, reduce=sum, progress={str(tmp_path)!r}))
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == -9
    broken.unlink()
    assert subprocess.check_output([sys.executable, "-c", program]) == b"300\n"
    assert diary.numbers() == sorted([*range(100), *range(50, 55)])


def test_changed_rows_are_never_given_the_old_results(job, broken):
    work = partial(checked, broken)
    fail_once(job, broken, range(100), work, chunk_size=10)
    changed = [*range(15), 999, *range(15, 40)]
    assert job(changed, work) == changed


def test_another_file_with_the_same_rows_is_another_input(job, broken, diary, tmp_path):
    def work(n):
        diary.note(checked(broken, int(n)))

    for name in ("monday.txt", "tuesday.txt"):
        (tmp_path / name).write_text("1\n50\n")
    fail_once(job, broken, tmp_path / "monday.txt", work)
    job(tmp_path / "tuesday.txt", work)
    assert diary.numbers() == [1, 1, 50]


@dataclass
class Scaler:
    broken: Path
    factor: int

    def scale(self, number):
        return checked(self.broken, number) * self.factor


def with_closure(broken, factor):
    nested = {"factors": [factor]}
    return lambda number: checked(broken, number) * nested["factors"][0]


def with_module(broken, factor):
    settings.FACTOR = factor
    return lambda number: checked(broken, number) * settings.FACTOR


def with_code(broken, factor):
    return (lambda n: checked(broken, n) * 2) if factor == 2 else (lambda n: checked(broken, n) * 3)


@pytest.mark.parametrize(
    "make",
    [
        with_closure,
        with_module,
        with_code,
        lambda broken, factor: Scaler(broken, factor).scale,
        lambda broken, factor: partial(lambda n, by: checked(broken, n) * by, by=factor),
        lambda broken, factor: lambda n, by=factor: checked(broken, n) * by,
    ],
)
def test_another_job_never_gets_this_ones_results(job, broken, make):
    fail_once(job, broken, range(100), make(broken, 2))
    assert job(range(100), make(broken, 3)) == list(range(0, 300, 3))


def test_work_that_writes_to_a_file_opened_anew_starts_over(job, broken, tmp_path):
    def export():
        with (tmp_path / "out").open("w") as out:
            job(range(100), lambda number: print(checked(broken, number), file=out))

    fail_once(export, broken)
    export()
    assert len((tmp_path / "out").read_text().split()) == 100


def test_work_that_gathers_in_memory_starts_over(job, broken, caplog):
    def gather():
        gathered = []
        job(range(100), lambda number: gathered.append(checked(broken, number)))
        return gathered

    fail_once(gather, broken)
    assert gather() == list(range(100))
    assert "what the work does to variable gathered of work may not outlast this try" in caplog.text


def test_work_inside_the_callers_transaction_starts_over(job, broken):
    def load():
        with database:
            job(
                range(100),
                lambda number: database.execute("INSERT INTO t VALUES (?)", [checked(broken, number)]).rowcount,
            )

    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("CREATE TABLE t (n)")
        fail_once(load, broken)
        load()
        assert database.execute("SELECT count(*) FROM t").fetchone() == (100,)


def test_a_named_job_resumes_with_mended_code(job, broken):
    fail_once(job, broken, range(52), partial(checked, broken), job="nightly")
    assert job(range(52), lambda number: "new", job="nightly") == [*range(50), "new", "new"]


def test_scratch_files_and_until_carry_over(job, broken):
    def work(number, scratch):
        (scratch / "part").open("x").close()
        (scratch / "part").write_text(str(checked(broken, number)))
        return scratch / "part"

    options = {"scratch": True, "reduce": lambda paths: [int(path.read_text()) for path in paths]}
    fail_once(job, broken, range(60), work, **options)
    assert job(range(60), work, until=lambda path: path.read_text() == "55", **options) == list(range(56))


def test_until_is_asked_about_restored_results_too(job, broken):
    fail_once(job, broken, range(60), partial(checked, broken))
    assert job(range(60), partial(checked, broken), until=lambda number: number == 30) == list(range(31))


def test_what_cannot_be_saved_does_not_fail_the_job(job, caplog):
    locks = [threading.Lock() for _ in range(5)]
    assert job(locks, lambda lock: lock) == locks
    assert caplog.text.count("some progress cannot be kept") == 1


def test_one_job_cannot_run_twice_at_once(job):
    with pytest.raises(RowFailed, match="the same job is running now"):
        job([1], lambda _: job([1], str, job="one"), job="one")


def test_damaged_progress_is_dropped_and_a_later_format_is_refused(job, broken, tmp_path):
    work = partial(checked, broken)
    fail_once(job, broken, range(60), work)
    (file,) = (tmp_path / "progress").glob("*/progress.sqlite")
    assert file.parent.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"saved by a later release \(format 99\)"):
        job(range(60), work)
    file.write_bytes(b"garbage" * 1000)
    assert job(range(60), work) == list(range(60))


def test_only_our_own_old_folders_are_pruned(tmp_path):
    old, recent, theirs = (
        tmp_path / n for n in (folders.folder_name("a", 1), folders.folder_name("a", 2), "etlsched-x")
    )
    for folder in (old, recent, theirs):
        folder.mkdir()
    for folder in (old, theirs):
        os.utime(folder, (0, 0))
    folders.prune(tmp_path)
    assert set(tmp_path.iterdir()) == {recent, theirs}


def test_progress_of_format_1_opens(tmp_path):
    shutil.copytree(SAMPLE / "progress", tmp_path / "progress")
    rows = [{"id": number, "name": f"row {number}"} for number in range(6)]
    results = for_every(rows, lambda id: "redone", progress=tmp_path / "progress", job="sample")
    assert results == [{"square": 0}, {"square": 1}, {"square": 4}, {"square": 9}, "redone", "redone"]


def test_a_groups_chunk_of_format_1_opens_unless_it_was_changed(tmp_path):
    shutil.copytree(SAMPLE / "group", tmp_path / "group")
    ticket = json.loads((SAMPLE / "ticket.json").read_text()) | {"folder": str(tmp_path / "group")}
    assert list(chunk_store.get(ticket)) == [{"id": number} for number in range(300)]
    with pytest.raises(InputError, match="later release"):
        list(chunk_store.get(ticket | {"format": 2}))
    (tmp_path / "group" / ticket["name"]).write_bytes(b"something else")
    with pytest.raises(InputError, match="has changed since it was written"):
        list(chunk_store.get(ticket))
    with pytest.raises(InputError, match="give it a `folder` that they share"):
        list(chunk_store.get(ticket | {"folder": str(tmp_path)}))
