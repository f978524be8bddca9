"""Airflow only reads a file that mentions airflow and DAG."""

from kit import holder, single

holder("big", "1h", queue="big")
single("movable", "1m", pool="big", queue="big")
single("local", executor="LocalExecutor", cost="9h", pool="shared")
single("remote", "1m", pool="shared", queue="big")
single("named", "1m", executor="CeleryExecutor", pool="shared", queue="big")
# History outranks a hint, so a test of order needs DAGs that no other test has run.
single("new_local", executor="LocalExecutor", cost="9h", pool="shared")
single("new_named", "1m", executor="CeleryExecutor", pool="shared", queue="big")
holder("shared", queue="big")
single("teamless", {"big": "1h", "owned": "1s"}, pool="big", queue="big")
single("slow_at_home", {"big": "1h", "small": "1m"}, pool="big", queue="big")
