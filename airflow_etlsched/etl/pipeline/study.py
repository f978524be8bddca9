"""The paper's comparison of time and memory under RR, MC, MM and MCM, measured on this runner.

As in the paper, there are three feeds. Meter readings are cleaned and loaded, which is a simple subflow. Service calls
are cleaned, joined to the map's districts and summed, which takes blocking steps.
"""

from __future__ import annotations

import tempfile
import zlib
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from .expressions import col
from .flow import Pipeline

POLICIES = ("rr", "mc", "mm", "mcm")
SITES = 1000


def measure(policy: str, rows: int, seed: int) -> dict[str, float]:
    """One run on `rows` rows in all. The same seed gives the same rows."""
    _warm_up()
    return _measure(policy, rows, seed)


@lru_cache(maxsize=1)
def _warm_up() -> None:
    """Loads DuckDB, so that the first policy's time does not include that."""
    _measure("rr", SITES, 0)


def _measure(policy: str, rows: int, seed: int) -> dict[str, float]:
    readings, calls = _feed(rows // 2, 2 * seed), _feed(rows - rows // 2, 2 * seed + 1)
    with tempfile.TemporaryDirectory(prefix="etlsched-") as folder:
        pipeline = Pipeline()
        cleaned = pipeline.read_rows(readings).filter(col("quality") > 0.2).derive(load=col("value") * 1.1)
        cleaned.derive(checksum=_checksum).drop("note").write_csv(Path(folder, "readings.csv"))
        districts = pipeline.read_rows([{"site": site, "district": f"D{site % 3 + 1}"} for site in range(SITES)])
        faults = pipeline.read_rows(calls).filter(col("quality") > 0.5).derive(checksum=_checksum).drop("note")
        totals = faults.join(districts, "site").aggregate(["district", "site"], calls="count", value=("value", "sum"))
        totals.sort("district", "site").write_csv(Path(folder, "totals.csv"))
        report = pipeline.run(policy)
    return {"seconds": report.seconds, "mean MB queued": report.mean_queued_mb, "peak MB queued": report.peak_queued_mb}


def _checksum(note: str) -> int:
    return zlib.crc32(note.encode())


def _feed(rows: int, seed: int) -> pa.Table:
    site, value, quality = (pc.random(rows, initializer=3 * seed + stream) for stream in range(3))
    return pa.table(
        {
            "site": pc.floor(pc.multiply(site, float(SITES))).cast("int64"),
            "value": value,
            "quality": quality,
            "note": pc.utf8_rpad(value.cast("string"), 80, "."),
        }
    )
