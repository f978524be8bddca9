"""Fifty nights of a job on PostgreSQL, with all that goes wrong. As a program, it is one night that is killed."""

import os
import random
import signal
import subprocess
import sys
from ast import literal_eval
from collections import Counter
from datetime import timedelta
from functools import partial
from itertools import count
from pathlib import Path

import psycopg
import pytest

from airflow_etlsched.etl import Database, InputError
from airflow_etlsched.etl.diff import apply_changes
from airflow_etlsched.etl.diff.watermark import Watermark
from airflow_etlsched.etl.io.sql.transaction import Transaction
from tests.unit.etl.diff.runs import capture, die_after
from tests.unit.etl.helpers import execute, fetch

VALUES = {
    "int": ["0", "7", "-2147483648"],
    "numeric(12,3)": ["1.5", "0.001", "'NaN'"],
    "text": ["''", "'007'", "E'a,\"b\\n'"],
    "date": ["'2027-01-04'", "'infinity'", "'0044-03-15 BC'"],
    "timestamptz": ["'2027-01-04 12:00+05'", "'-infinity'"],
    "jsonb": ["'null'", "'12345678901234567.89'"],
    "bytea": ["''", "'\\x00ff'"],
    "interval": ["'1 year 1 mon'", "'36 hours'"],
}
EVENTS = [
    "quiet",
    "add",
    "drop",
    "retype",
    "ignore",
    "widen",
    "start over",
    "prune",
    "clear",
    "refuse",
    "kill capture",
    "kill load",
]


def run_night(connect, state, night, most, ignore, watermark, keep_days=30):
    """A watermark misses deleted rows, so it is used only on nights without any."""
    source = Database(connect, sql=f"SELECT * FROM source WHERE id < {most}")
    marks = Watermark("changed", timedelta(0)) if watermark else None
    capture(source, state, night, ignore=ignore, watermark=marks, max_shrink=1, keep_changes=timedelta(keep_days))
    return apply_changes(state, connect, "target")


class Shop:
    def __init__(self, connect, chance):
        self.run, self.chance = partial(execute, connect), chance
        self.columns = {"a": "int", "b": "text", "c": "date"}
        self.run("CREATE TABLE source (id int PRIMARY KEY, changed timestamptz DEFAULT now(), a int, b text, c date)")

    def change_rows(self, may_delete):
        statements = []
        for id in self.chance.sample(range(60), 25):
            values = [self.chance.choice(["NULL", *VALUES[type]]) for type in self.columns.values()]
            statements.append(f"DELETE FROM source WHERE id = {id}")
            if not may_delete or self.chance.random() < 0.8:
                statements.append(
                    f"INSERT INTO source ({', '.join(['id', *self.columns])}) VALUES ({', '.join([str(id), *values])})"
                )
        self.run(";\n".join(statements))

    def change_columns(self, event):
        absent = sorted(set("abcde") - self.columns.keys())
        name, type = (
            self.chance.choice(absent if event == "add" and absent else sorted(self.columns)),
            self.chance.choice(sorted(VALUES)),
        )
        if name in absent:  # often one that was there before, and is now NULL
            self.run(f"ALTER TABLE source ADD {name} {type}")
        elif event == "drop" and len(self.columns) > 2:
            self.run(f"ALTER TABLE source DROP {name}")
            del self.columns[name]
            return
        else:
            values = f"CASE WHEN id % 2 = 0 THEN {VALUES[type][0]}::{type} END"
            self.run(f"ALTER TABLE source ALTER {name} TYPE {type} USING {values}")
        self.columns[name] = type


@pytest.mark.live
def test_the_target_equals_the_source_after_every_green_run(pg, address, tmp_path):
    chance = random.Random(int(os.environ.get("ETLSCHED_SEED", "1")))
    shop, states = Shop(pg, chance), (tmp_path / f"state-{number}" for number in count())
    events = ["quiet", *chance.sample(EVENTS * 4, 48), "quiet"]
    state, most, ignore, seen, unread_deletes = next(states), 30, [], Counter(), False
    shop.change_rows(False)
    for night, event in enumerate(events, 1):
        if event != "quiet" and chance.random() < 0.8:
            may_delete = chance.random() < 0.5
            shop.change_rows(may_delete)
            unread_deletes |= may_delete
        if event in ("add", "drop", "retype"):
            shop.change_columns(event)
        if event == "ignore":
            ignore = [] if ignore else [chance.choice(sorted(shop.columns))]
        ignore = [name for name in ignore if name in shop.columns]
        most += 7 * (event == "widen")
        state = next(states) if event == "start over" else state
        settings = (most, ignore, not unread_deletes)

        if event.startswith("kill"):
            call = [
                sys.executable,
                "-m",
                __name__,
                address,
                state,
                event,
                chance.randrange(12),
                repr((night, *settings)),
            ]
            status = subprocess.run(list(map(str, call)), cwd=Path(__file__).parents[4]).returncode
            assert status in (0, -signal.SIGKILL)
            seen[event] += bool(status)
            if status and chance.random() < 0.5:  # with no retry, the run stays red
                continue
        if event == "refuse":
            execute(pg, "ALTER TABLE etlsched_applied ADD CONSTRAINT broken CHECK (false) NOT VALID")
            before = fetch(pg, "SELECT target::text FROM target ORDER BY id")
            with pytest.raises(InputError, match="broken"):
                run_night(pg, state, night, *settings)
            assert fetch(pg, "SELECT target::text FROM target ORDER BY id") == before
            execute(pg, "ALTER TABLE etlsched_applied DROP CONSTRAINT broken")
            continue
        applied = run_night(pg, state, night, *settings, keep_days=0 if event == "prune" else 30)
        unread_deletes = False
        if event == "clear":
            assert run_night(pg, state, chance.randrange(1, night), *settings).rows == 0
        seen["reloaded" if applied.reloaded else "merged"] += 1

        names = ["id", "changed", *(name for name in shop.columns if name not in ignore)]
        compared = ", ".join(f"{name}::text, pg_typeof({name})::text" for name in names)
        expected = fetch(pg, f"SELECT {compared} FROM source WHERE id < {most} ORDER BY 1")
        assert expected and fetch(pg, f"SELECT {compared} FROM target ORDER BY 1") == expected, (night, event)
        for name in set("abcde") - shop.columns.keys():
            assert not fetch(pg, f"SELECT 1 FROM target WHERE to_jsonb(target) ->> '{name}' IS NOT NULL")
    assert (
        len(events) == 50 and seen["kill capture"] and seen["kill load"] and min(seen["merged"], seen["reloaded"]) > 10
    )


if __name__ == "__main__":
    address, state, event, allowed, settings = sys.argv[1:]
    done = count()

    def die_between_statements(frame, what, _):
        if what == "call" and frame.f_code is Transaction.execute.__code__ and next(done) == 6 + int(allowed):
            os.kill(os.getpid(), signal.SIGKILL)

    die_after(int(allowed)) if event == "kill capture" else sys.setprofile(die_between_statements)
    run_night(partial(psycopg.connect, address), state, *literal_eval(settings))
