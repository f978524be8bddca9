from airflow.sdk import DAG
from kit import many, single, step

single("hr_payroll", "40m", gated="spark", pool="spark")
single("hr_forecast", "2m", pool="spark", pool_slots=2, priority_weight=2)
single("export", "3h", pool="spark")
single("nowhere", pool="missing")
single("sleepy", pool="spark", cost="3h")
single("crm_sync", "1h", gated="crm_sync", dag_options={"max_active_runs": 1})

single("backup", "40m", gated="database", pool="database")
with DAG("revenue", schedule=None):
    (
        step("t", "10m", gated="revenue")
        >> step("u", "20m")
        >> step("v", "30m", pool="database", params={"deadline": "65m"})
    )

with DAG("load_orders", schedule=None, default_args={"pool": "warehouse"}):
    step("customers", "12m", gated="load") >> (join := step("join", "9m", pool_slots=3, params={"blocking": True}))
    many(7, "orders", "14m", gated="load", pool="warehouse") >> join >> step("format", "3m")
    join >> step("totals", "6m", params={"blocking": True})
single("report", "4m", gated="load", pool="warehouse")
