import json

from demo.sandbox import Sandbox

DAG = """
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG

with DAG("typos", params={"dealine": "2h", "host": "db", "rows": 5}):
    EmptyOperator(task_id="a", params={"etlshed": {"cost": "5m"}})
    EmptyOperator(task_id="b", params={"etlsched": {"cots": "5m"}})
"""


def test_doctor_names_misspelt_options_and_hints(tmp_path):
    with Sandbox(tmp_path) as airflow:
        (airflow.dags / "typos.py").write_text(DAG)
        airflow.run("airflow", "db", "migrate")
        airflow.parse()
        (config := tmp_path / "typos.cfg").write_text("[etlsched]\nmax_dealy = 5%\nmax_wait = 1h\n")
        airflow.env["AIRFLOW_CONFIG"] = str(config)
        found = airflow.run("etlsched", "doctor", "--json", settings={"etlsched.max_wiat": "1h"}, check=False).stdout
    texts = [finding["text"] for finding in json.loads(found)]
    assert [text for text in texts if "no option" in text or "not a hint" in text] == [
        "[etlsched] has no option 'max_dealy', so it is ignored. Did you mean 'max_delay'?",
        "[etlsched] has no option 'max_wiat', so it is ignored. Did you mean 'max_wait'?",
        "DAG 'typos': param 'dealine' is not a hint. Did you mean 'deadline'?",
        "DAG 'typos': param 'etlshed' is not a hint. Did you mean 'etlsched'?",
    ]
    assert any("task 'b': hint 'cots' is ignored" in text for text in texts)
