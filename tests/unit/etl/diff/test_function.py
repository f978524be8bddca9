import json
import random
import signal
import subprocess
import sys
import time

import duckdb
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from airflow_etlsched.cli.main import main
from airflow_etlsched.core.errors import InputError
from airflow_etlsched.etl.diff.duck import running

from ..helpers import kinds, rows

SNAPSHOTS = st.dictionaries(
    st.tuples(st.sampled_from(["", "a", "ab"]), st.integers(0, 3)),
    st.tuples(st.sampled_from([None, "", "x"]), st.sampled_from([None, 0, 1])),
)
SCHEMA = pa.schema({"a": pa.string(), "b": pa.int64(), "x": pa.string(), "y": pa.int64()})


def expected(old, new):
    found = {key: "delete" for key in old if key not in new}
    return found | {key: "update" if key in old else "insert" for key in new if old.get(key) != new[key]}


@settings(max_examples=40)
@given(SNAPSHOTS, SNAPSHOTS)
def test_the_result_is_that_of_comparing_dictionaries(compare, old, new):
    tables = (
        pa.Table.from_pylist([dict(zip("abxy", key + values, strict=True)) for key, values in side.items()], SCHEMA)
        for side in (old, new)
    )
    wanted = sorted((*key, *(old | new)[key], change) for key, change in expected(old, new).items())
    assert rows(compare(*tables, key=["a", "b"], max_shrink=1)) == wanted


@pytest.mark.parametrize(("shuffled", "spell"), [(False, int), (True, int), (False, "{:08}".format)])
def test_a_table_too_big_for_one_join_is_compared_in_parts(compare, shuffled, spell):
    old = {spell(number): f"{number:0200}" for number in range(300_000)}
    new = {key: "changed" if number % 97 == 0 else value for number, (key, value) in enumerate(old.items())}
    new = {key: value for number, (key, value) in enumerate(new.items()) if number % 101} | {spell(10**7): "new"}
    sides = [list(side) for side in (old, new)]
    for keys in sides if shuffled else ():
        random.Random(len(keys)).shuffle(keys)
    tables = [{"id": keys, "v": [side[key] for key in keys]} for keys, side in zip(sides, (old, new), strict=True)]
    steps = []
    assert kinds(compare(*tables, memory_limit="150MB", progress=steps.append)) == expected(old, new)
    assert "Comparing part 2 of 2" in steps
    tables[0]["id"][1000] = None  # which falls in no part
    with pytest.raises(InputError, match=r"\(NULL\) in row 1,001"):
        compare(*tables, memory_limit="150MB")
    no_keys = tables[1] | {"id": pa.nulls(len(new), pa.array(sides[1]).type)}
    with pytest.raises(InputError, match="NULL or empty key"):
        compare(no_keys, tables[1], memory_limit="150MB")


@pytest.mark.parametrize("keys", [["a", "b", "b"], ["b", "a", "b"], [-(2**63), 2**63 - 1, 2**63 - 1], [-5, 0, -5]])
def test_the_quick_proofs_of_uniqueness_pass_no_duplicate(compare, keys):
    with pytest.raises(InputError, match="duplicate keys"):
        compare("id\n", {"id": keys})


def test_a_thousand_columns(compare):
    old = {"id": [1, 2]} | {f"c{number}": [0, 0] for number in range(1200)}
    assert kinds(compare(old, old | {"c1199": [0, 1]})) == {2: "update"}


def test_a_month_is_not_thirty_days(compare, tmp_path):
    for name, interval in (("a", "1 month"), ("b", "30 days")):
        duckdb.sql(f"SELECT 1 AS id, INTERVAL '{interval}' AS v").write_parquet(str(tmp_path / name))
    assert compare(tmp_path / "a", tmp_path / "b").updated == 1


@pytest.mark.parametrize(("before", "after", "share"), [(100, 90, None), (5, 2, None), (100, 71, 0.29), (3, 3, 0)])
def test_how_far_a_table_may_shrink(compare, before, after, share):
    old = {"id": range(before)}
    assert compare(old, {"id": range(after)}, max_shrink=share).deleted == before - after
    with pytest.raises(InputError, match="cut short"):
        compare(old, {"id": range(after - 1)}, max_shrink=share)


@pytest.fixture
def files(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save('id,"a,b",v,at\n1,1,x,1\n2,1,y,1\n', "old.csv")
    save('id,"a,b",v,at,note\n1,1,x,2,\n2,1,z,2,\n', "new.csv")
    save("id,_change\n1,insert\n2,insert\n", "changes.csv")


USUAL = ["diff", "old.csv", "new.csv", "--key", 'id, "a,b"', "--ignore", "at", "--out", "out.csv"]


def test_the_command_can_be_told_how_to_read_csv(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.csv").write_text("exported today\n1|a\n2|b\n")
    (tmp_path / "new.csv").write_text("exported today\n1|a\n2|c\n3|d\n")
    arguments = "diff old.csv new.csv --key id --out out.csv --skip 1 --separator | --header id,name"
    assert main(arguments.split()) == 0
    assert "1 inserted, 1 updated" in capsys.readouterr().out


def test_the_command(files, capsys, tmp_path):
    assert main(USUAL) == 0
    assert capsys.readouterr() == ("0 inserted, 1 updated and 0 deleted: out.csv\n", "Note: column 'note' was added\n")
    assert (tmp_path / "out.csv").read_text() == 'id,"a,b",v,at,note,_change\n2,1,z,2,,update\n'
    assert main([*USUAL, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["added_columns"] == ["note"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("old.csv none.csv", "none.csv does not exist"),
        ("old.csv new.csv --out new.csv", "it would change the input new.csv"),
        ("old.csv . --out x.csv", "it would change the input ."),
        ("old.csv new.csv --out no/x.csv", "its folder is missing"),
        ("old.csv new.csv --out x.xlsx", "must be .parquet or .csv"),
        ("old.csv new.csv --ignore typo", "new.csv has no column 'typo'; it has 'id', 'a,b'"),
        ("old.csv new.csv --ignore ID", "part of the key"),
        ("old.csv changes.csv", "already has a column '_change'"),
        ("old.csv new.csv --max-shrink 50", "from 0% to 100%"),
        ("old.csv new.csv --memory-limit lots", "a size such as 4GB"),
        ("old.csv new.csv --engine polars", "duckdb or spark"),
        ("old.csv new.csv --encoding klingon", "unknown encoding"),
        ("old.csv hdfs:///new.csv", "use the spark engine for hdfs:// paths"),
        ("old.csv postgresql://me:secret@127.0.0.1/db", "must not hold a password"),
        ("old.csv t --new-conn postgresql://me:secret@127.0.0.1/db", "not its URI"),
    ],
)
def test_bad_input_gets_one_line(files, capsys, arguments, message):
    assert main(["diff", "--key", "id", "--out", "out.csv", *arguments.split()]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and "secret" not in line


def command(*arguments, without=()):
    hidden = f"sys.modules.update(dict.fromkeys({without!r}))"
    code = f"import sys; {hidden}; from airflow_etlsched.cli.main import main; sys.exit(main())"
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stderr=subprocess.PIPE, text=True)


@pytest.mark.parametrize(
    ("without", "options", "status", "message"),
    [
        (["airflow", "pyspark", "pandas", "numpy"], [], 0, "was added"),
        (["duckdb", "pyarrow"], [], 2, "pip install 'airflow-etlsched[etl]'"),
        (["pyspark", "py4j"], ["--engine", "spark"], 2, "pip install 'airflow-etlsched[spark]'"),
        (["airflow"], ["--new-conn", "shop"], 2, "needs Airflow"),
    ],
)
def test_missing_packages(files, without, options, status, message):
    process = command(*USUAL, *options, without=without)
    assert message in process.communicate()[1]
    assert process.returncode == status


def test_a_timeout_stops_a_running_query_and_is_not_disguised(tmp_path):
    def time_out(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, time_out)
    with running(tmp_path, "1GB") as duck, pytest.raises(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        duck.fetch("SELECT max(hash(range)) FROM range(100000000000)")
    signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interruption_leaves_nothing_behind(tmp_path, sent):
    duckdb.sql("SELECT range AS id FROM range(3000000)").write_csv(source := str(tmp_path / "big.csv"))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child would inherit an ignored one
    process = command("diff", source, source, "--key", "id", "--out", str(tmp_path / "out.csv"))
    signal.signal(signal.SIGINT, before)
    while process.poll() is None and not list(tmp_path.glob(".etlsched-*/tmp*/*")):
        time.sleep(0.005)
    process.send_signal(sent)
    assert (process.communicate()[1], process.returncode) == ("", 130)
    assert [path.name for path in tmp_path.iterdir()] == ["big.csv"]


def test_keys_that_are_spelled_anew_are_not_taken_for_deletes(compare):
    old, new = ({"id": [spelling.format(number) for number in range(1000)]} for spelling in ("{:06}", "{}"))
    with pytest.raises(InputError, match=r"lacks 1,000 of the 1,000 keys .* --max-shrink 100%"):
        compare(old, new)
    assert compare(old, new, max_shrink="100%").deleted == 1000
