from airflow.sdk import DAG
from kit import many, single, step

single("secret_holder", "40m", gated="busy", pool="busy")
single("secret_wide", "2m", pool="busy", pool_slots=2, priority_weight=2)
single("export", "3h", pool="busy")
single("nowhere", pool="missing")
single("sleepy", pool="busy", cost="3h")
single("serial", "1h", gated="serial", dag_options={"max_active_runs": 1})

single("hold_late", "40m", gated="late", pool="late")
with DAG("chain", schedule=None):
    step("t", "10m", gated="chain") >> step("u", "20m") >> step("v", "30m", pool="late", params={"deadline": "65m"})

with DAG("load_orders", schedule=None, default_args={"pool": "warehouse"}):
    step("customers", "12m", gated="load") >> (join := step("join", "9m", pool_slots=3, params={"blocking": True}))
    many(7, "orders", "14m", gated="load", pool="warehouse") >> join >> step("format", "3m")
    join >> step("totals", "6m", params={"blocking": True})
single("report", "4m", gated="load", pool="warehouse")
