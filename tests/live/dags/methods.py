"""Airflow DAGs that the published orderings put in different orders, with a copy for each so that hints decide."""

from airflow.sdk import DAG
from kit import holder, single, step

from airflow_etlsched.core.policies import POLICIES

holder("one")
for policy in POLICIES:
    with DAG(f"{policy}_chain", schedule=None):  # the shortest first task, and the longest path
        step("t", "1m", pool="one") >> step("u", "9h")
    single(f"{policy}_bulky", "3h", pool="one", params={"rows": 1e9})
    single(f"{policy}_quick", "5m", pool="one")

for name in ("hoard1", "hoard2"):
    with DAG(name, schedule=None):
        step("fetch", 1, params={"rows": 1e9}) >> step("t", "5h", pool="one")
    single(f"quick_{name}", "2h", pool="one")
