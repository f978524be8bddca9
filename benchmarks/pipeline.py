"""`python -m benchmarks.pipeline [peers] [scale] [policies]`: the figures in docs/pipeline.md.

The peers need polars, petl and pandas. Each job is a whole process, so its CPU seconds include its imports.
"""

from __future__ import annotations

import csv
import json
import os
import subprocess
import sys
import tempfile
from itertools import zip_longest
from pathlib import Path
from random import Random
from statistics import median

from airflow_etlsched.report.terminal import print_table

ROWS = 500_000
REPEATS = 7

PRELUDE = """
import hashlib, json, sys, time
source, target, policy = sys.argv[1:]
def token(email): return hashlib.sha256(email.encode()).hexdigest()
queued = None
"""
EPILOGUE = """
peak = int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) >> 10
print(json.dumps({'cpu': time.process_time(), 'work': time.process_time() - imported, 'mb': peak, 'queued': queued}))
"""
OURS = "from airflow_etlsched.etl import Pipeline, col"
READ = "pipeline = Pipeline(); orders = pipeline.read_csv(source, types={'quantity': int, 'price': float})\n"
RUN = "\nreport = pipeline.run(policy); queued = report.mean_queued_mb, report.peak_queued_mb"
JOBS = {
    "etlsched": (
        OURS,
        READ + "orders.filter(col('status') == 'paid')"
        ".derive(total=col('quantity') * col('price'), token=token).write_csv(target)" + RUN,
    ),
    "etlsched, all in row functions": (
        OURS,
        READ + "orders.filter(lambda status: status == 'paid')"
        ".derive(total=lambda quantity, price: quantity * price, token=token).write_csv(target)" + RUN,
    ),
    "polars": (
        "import polars as pl",
        "pl.scan_csv(source, schema_overrides={'zip': pl.String}).filter(pl.col('status') == 'paid')"
        ".with_columns(total=pl.col('quantity') * pl.col('price'),"
        " token=pl.col('email').map_elements(token, return_dtype=pl.String)).sink_csv(target)",
    ),
    "petl": (
        "import petl",
        "petl.fromcsv(source).selecteq('status', 'paid').convert({'quantity': int, 'price': float})"
        ".addfield('total', lambda r: r['quantity'] * r['price']).addfield('token', lambda r: token(r['email']))"
        ".tocsv(target)",
    ),
    "pandas": (
        "import pandas as pd",
        "orders = pd.read_csv(source, dtype={'zip': str}); paid = orders[orders.status == 'paid']\n"
        "paid.assign(total=paid.quantity * paid.price, token=paid.email.map(token)).to_csv(target, index=False)",
    ),
}
BLOCKING = {
    "sort": "orders.sort('email').write_csv(target)",
    "join": "orders.join(orders.select('id', 'email'), 'id').write_csv(target)",
    "aggregate": "orders.aggregate('email', orders='count', spent=('price', 'sum')).write_csv(target)",
}


def write_orders(path: Path, rows: int) -> Path:
    random = Random(rows)
    with path.open("w") as file:
        file.write("id,zip,email,status,quantity,price,day\n")
        for number in range(rows):
            status = random.choice(["paid", "paid", "paid", "open", "void"])
            who = f"{random.randrange(10**5):05},user{random.randrange(10**7)}@example.com"
            what = f"{random.randint(1, 8)},{random.randrange(10**4) / 100},2027-01-{random.randint(1, 28):02}"
            file.write(f"{number},{who},{status},{what}\n")
    return path


def run(imports: str, job: str, source: Path, target: Path, policy: str = "mm") -> dict:
    program = f"{PRELUDE}{imports}\nimported = time.process_time()\n{job}{EPILOGUE}"
    return json.loads(subprocess.check_output([sys.executable, "-c", program, source, target, policy]))


def check_same(ours: Path, theirs: Path) -> None:
    with ours.open(newline="") as first, theirs.open(newline="") as second:
        for row, other in zip_longest(csv.DictReader(first), csv.DictReader(second)):
            for each in (row, other):
                each.update(price=float(each["price"]), total=float(each["total"]))
            assert row == other, (theirs, row, other)


def peers(folder: Path) -> None:
    for rows in (ROWS // 100, ROWS):
        source = write_orders(folder / "orders.csv", rows)
        runs: dict[str, list[dict]] = {name: [] for name in JOBS}
        for _ in range(REPEATS):  # in turns, so that a busy moment hits all alike
            for name, job in JOBS.items():
                runs[name].append(run(*job, source, folder / f"{name}.csv"))
        table = []
        for name, results in runs.items():
            check_same(folder / "etlsched.csv", folder / f"{name}.csv")
            cpu, work, peak = (median(result[key] for result in results) for key in ("cpu", "work", "mb"))
            table.append([name, f"{cpu:.2f}", f"{work:.2f}", peak])
        print_table([f"{rows:,} rows", "CPU s", "without imports", "peak MB"], table)


def scale(folder: Path) -> None:
    jobs = {"stream": JOBS["etlsched"], **{name: (OURS, READ + job + RUN) for name, job in BLOCKING.items()}}
    table = []
    for rows in (ROWS, 10 * ROWS):
        source = write_orders(folder / "orders.csv", rows)
        for name, job in jobs.items():
            result = run(*job, source, folder / "out.csv")
            table.append([name, f"{rows:,}", os.path.getsize(source) >> 20, f"{result['cpu']:.2f}", result["mb"]])
    print_table(["job", "rows", "input MB", "CPU s", "peak MB"], sorted(table, key=lambda line: line[0]))


def policies(folder: Path) -> None:
    source, table = write_orders(folder / "orders.csv", ROWS), []
    for policy in ("mm", "mc", "rr", "mcm", "fifo", "chain", "adaptive"):
        results = [run(*JOBS["etlsched"], source, folder / "out.csv", policy) for _ in range(3)]
        mean, peak = results[0]["queued"]
        table.append([policy, f"{median(result['work'] for result in results):.2f}", f"{mean:.1f}", f"{peak:.1f}"])
    print_table(["policy", "CPU s without imports", "mean queued MB", "peak queued MB"], table)


if __name__ == "__main__":
    parts = {"peers": peers, "scale": scale, "policies": policies}
    with tempfile.TemporaryDirectory() as scratch:
        for part in sys.argv[1:] or parts:
            parts[part](Path(scratch))
