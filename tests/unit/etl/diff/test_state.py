"""What the operator does, without Airflow around it."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from airflow_etlsched.core.errors import InputError
from airflow_etlsched.etl.diff import Database, changes_since, diff
from airflow_etlsched.etl.diff.capture import Capture
from airflow_etlsched.etl.diff.options import Options
from airflow_etlsched.etl.diff.state import StateStore

from ..helpers import kinds, rows
from .runs import capture, run_on

ROOT = Path(__file__).parents[4]
SAMPLE = ROOT / "tests" / "samples" / "diff-state-1"


def listing(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.glob("*/*"))


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


def test_days_of_changes(save, state, engine):
    with pytest.raises(InputError, match="duplicate keys"):
        capture(save({"id": [1, 1]}), state, 1, engine)
    assert kinds(capture(save({"id": [1, 2], "v": [0, 0]}), state, 1, engine)) == {1: "insert", 2: "insert"}
    second = capture(save({"id": [1], "v": [5]}), state, 2, engine)
    assert (kinds(second), second.sequence) == ({1: "update", 2: "delete"}, 2)
    with pytest.raises(InputError, match="looks empty"):
        capture(save("id,v\n"), state, 3, engine)
    # Either engine goes on from the other's state.
    assert kinds(capture(save({"id": [1, 2], "v": [5, 0]}), state, 3)) == {2: "insert"}
    assert [name for name in listing(state) if "changes" not in name and "commit" not in name] == [
        "0000000003/snapshot.parquet"
    ]


def test_a_retry_or_a_cleared_run_gets_its_own_changes_and_moves_nothing(save, state):
    first, third = capture(save("id\na\n"), state, 1), capture(save("id\na\nb\n"), state, 3)
    moved_on = save("id\nz\n")
    assert capture(moved_on, state, 3) == third
    assert capture(moved_on, state, 1) == first
    assert capture(moved_on, state, 2) is None
    assert kinds(capture(save("id\na\nb\nc\n"), state, 4)) == {"c": "insert"}
    assert [changes.sequence for changes in changes_since(state, 1)] == [2, 3]


def test_old_changes_are_pruned_and_a_gap_is_never_passed_over(save, state):
    for day in (1, 2, 3):
        capture(save({"id": range(day)}), state, day, keep_changes=timedelta(0))
    assert {name[:10] for name in listing(state)} == {"0000000003"}
    assert capture(save({"id": [0]}), state, 1) is None
    assert kinds(*changes_since(state, 2)) == {2: "insert"}
    with pytest.raises(InputError, match=r"result 2 was pruned.* go on from 3"):
        changes_since(state, 1)
    with pytest.raises(InputError, match="no result 4"):
        changes_since(state, 4)
    with pytest.raises(InputError, match="holds no state"):
        changes_since(state / "typo", 0)


@pytest.mark.parametrize("step", ["Reading", "Checking", "Writing"])
@pytest.mark.parametrize("first_run", [True, False])
def test_a_run_that_is_overtaken_starts_over(save, state, step, first_run):
    """The overtakers prune so eagerly that the slow run's number is free again."""
    source, overtakers = save("id\na\nb\n", "live.csv"), [2, 3]
    if not first_run:
        capture(save("id\na\n"), state, 1)

    def overtake(now):
        while now.startswith(step) and overtakers:
            capture(save("id\na\nb\nc\n"), state, overtakers.pop(0), keep_changes=timedelta(0))
            save("id\na\nb\nc\nd\n", "live.csv")

    assert kinds(capture(source, state, 4, progress=overtake)) == {"d": "insert"}
    assert not list((state / "_work").iterdir())


def test_runs_at_once_give_each_change_once(save, state):
    sources = {day: save({"id": range(day)}) for day in range(1, 7)}
    with ThreadPoolExecutor(12) as threads:
        results = list(threads.map(lambda day: capture(sources[day], state, day), [*sources, *sources]))
    assert [row for changes in changes_since(state, 0) for row in rows(changes)] == [(n, "insert") for n in range(6)]
    assert results[5] == results[11] == changes_since(state, 0)[-1]


def test_a_kill_before_any_file_operation_loses_and_repeats_nothing(save, state, tmp_path):
    capture(save("id,v\na,1\nb,1\n"), state, 1)
    source, committed = save("id,v\na,2\nc,1\n"), set()
    for operations in range(100):
        copy = shutil.copytree(state, tmp_path / str(operations))
        status = subprocess.run(
            [sys.executable, "-m", "tests.unit.etl.diff.runs", source, copy, str(operations)], cwd=ROOT
        )
        if status.returncode == 0:
            break
        assert status.returncode == -signal.SIGKILL
        committed.add((copy / "0000000002").exists())
        assert kinds(capture(source, copy, 2)) == {"a": "update", "b": "delete", "c": "insert"}
        assert [name for name in listing(copy) if not name.startswith("0000000001/c")] == [
            f"0000000002/{name}" for name in ("changes.parquet", "commit.json", "snapshot.parquet")
        ]
        assert capture(source, copy, 3).total == 0
    assert status.returncode == 0 and committed == {False, True}


def test_a_state_has_one_owner(save, state):
    task = Capture(save("id\na\n"), StateStore(state, "duckdb"), Options(key=("id",)))
    task.run(run_on(1))
    with pytest.raises(InputError, match=r"belongs to 'shop\.capture'"):
        task.run(replace(run_on(2), owner="shop.other"))
    with pytest.raises(InputError, match="mapped task"):
        task.run(replace(run_on(1), map_index=1))
    with pytest.raises(InputError, match="renames a folder in one step"):
        StateStore("s3a://bucket/state", "spark")


def test_a_state_of_format_1_opens(save, state):
    shutil.copytree(SAMPLE, state)
    assert [rows(changes) for changes in changes_since(state, 1)] == [
        [("007", "paid", "update"), ("8", "new", "delete")]
    ]
    source = save("id,status\n007,paid\n9,new\n")
    assert capture(source, state, 2, keep_changes=timedelta(days=99_999)).deleted == 1
    assert rows(capture(source, state, 3)) == [("9", "new", "insert")]


@pytest.mark.parametrize(("content", "message"), [(json.dumps({"format": 2}), "has format 2"), ("{", "is damaged")])
def test_a_state_that_cannot_be_read_is_left_alone(save, state, content, message):
    shutil.copytree(SAMPLE, state)
    (state / "0000000002" / "commit.json").write_text(content)
    with pytest.raises(InputError, match=message):
        capture(save("id\na\n"), state, 3)
    assert listing(state) == listing(SAMPLE)


@pytest.mark.live
def test_everything_goes_through_the_hadoop_file_api(spark, save, tmp_path):
    """viewfs is a Hadoop file system like HDFS, with paths that mean nothing to this machine, and needs no server."""
    spark.sparkContext._jsc.hadoopConfiguration().set("fs.viewfs.mounttable.lake.link./data", tmp_path.as_uri())
    lake = "viewfs://lake/data"
    save({"id": ["a", "b"]}, "old.parquet"), save("id\nb\nc\n", "new.csv"), save("earlier", "out.csv")
    diff(f"{lake}/old.parquet", f"{lake}/new.csv", key="id", out=f"{lake}/out.csv", engine=spark)
    assert (tmp_path / "out.csv").read_text() == "id,_change\na,delete\nc,insert\n"

    capture(f"{lake}/old.parquet", f"{lake}/state", 1, spark)
    changes = capture(f"{lake}/new.csv", f"{lake}/state", 2, spark, keep_changes=timedelta(0))
    assert changes.path == f"{lake}/state/0000000002/changes.parquet"
    assert changes_since(f"{lake}/state", 1, engine=spark) == [changes]
    assert kinds(*changes_since(tmp_path / "state", 1)) == {"a": "delete", "c": "insert"}
    assert {name[:10] for name in listing(tmp_path / "state")} == {"0000000002"}

    state = StateStore(f"{lake}/state", spark)
    (late := state.workplace(2)).make_folder()
    assert not late.claim(state.folder(2)) and late.exists()
    assert spark.getActiveSession().conf.get("spark.sql.session.timeZone") == "Asia/Tokyo"
    assert spark.sparkContext.uiWebUrl is None and spark.conf.get("spark.driver.bindAddress") == "127.0.0.1"


def test_a_column_that_is_compared_again_is_sent_for_every_row(save, state):
    capture(save("id,v\na,1\nb,1\n"), state, 1, ignore=["V"])
    assert capture(source := save("id,v\na,2\nb,1\n"), state, 2, ignore=["V"]).total == 0
    assert rows(capture(source, state, 3)) == [("a", "2", "update"), ("b", "1", "update")]
    assert capture(source, state, 4).total == 0


def test_so_is_one_that_was_absent_and_returns_null(save, state):
    capture(save("id,v\na,1\n"), state, 1)
    for day in (2, 3):
        assert capture(save("id\na\n"), state, day, keep_changes=timedelta(0)).total == 0
    assert rows(capture(save("id,v\na,\n"), state, 4)) == [("a", None, "update")]
    assert capture(save("id,v\na,\n"), state, 5).total == 0


def test_a_stored_number_cannot_skip_the_full_load_of_a_new_state(save, state):
    first = capture(save("id\na\n"), state, 1, first_number=8)
    assert changes_since(state, 0) == [first] and changes_since(state, 8) == []
    with pytest.raises(InputError, match=r"started over after result 7.* go on from 0"):
        changes_since(state, 7)


@pytest.mark.parametrize(
    ("file", "folder", "expected"),
    [(0o600, 0o755, 0o600), (0o640, 0o755, 0o640), (0o644, 0o700, 0o600), (0o644, 0o755, 0o644)],
)
@pytest.mark.parametrize("content", ["id\na\n", {"id": ["a"]}])
def test_copies_are_as_private_as_their_source(save, state, tmp_path, request, content, file, folder, expected):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    (tmp_path / "in").mkdir(folder)
    (source := save(content, "in/source")).chmod(file)
    capture(source, state, 1, format="csv")
    diff(save("id\n"), source, key="id", out=tmp_path / "out.csv")
    assert {path.stat().st_mode & 0o777 for path in (*state.glob("0*/*"), tmp_path / "out.csv")} == {expected}


@pytest.mark.parametrize(("folder", "expected"), [(0o755, 0), (0o770, 0o040)])
def test_a_database_is_private_unless_the_state_is_a_groups(state, request, folder, expected):
    request.addfinalizer(partial(os.umask, os.umask(0o022)))
    state.mkdir()
    state.chmod(folder)
    capture(Database(partial(sqlite3.connect, ":memory:"), sql="SELECT 1 AS id"), state, 1)
    assert {path.stat().st_mode & 0o077 for path in state.glob("0*/*")} == {expected}
