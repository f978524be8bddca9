import subprocess
import sys

import pytest

from .conftest import ENVIRONMENT

DAG = """
from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.sdk import DAG

with DAG("ends_in_trigger"):
    DateTimeSensorAsync(task_id="t", target_time="2030-01-01", end_from_trigger=True)
"""
# A local executor's workers are forks of the scheduler, and they parse DAGs too.
PARSE_IN_A_SCHEDULER = """
import sys
from airflow.dag_processing.dagbag import DagBag
from airflow.jobs.job import Job
from airflow.jobs.scheduler_job_runner import SchedulerJobRunner

(executor,) = SchedulerJobRunner(Job()).executors
bag = DagBag(sys.argv[1])
print(list(bag.dags), bag.import_errors, [each.__name__ for each in type(executor).__bases__])
"""


@pytest.mark.parametrize("lazy_plugins", ["True", "False"])
def test_a_dag_that_forbids_listeners_parses_when_attached(tmp_path, lazy_plugins):
    (path := tmp_path / "dag.py").write_text(DAG)
    environment = ENVIRONMENT | {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__ETLSCHED__ATTACH": "true",
        "AIRFLOW__CORE__LAZY_LOAD_PLUGINS": lazy_plugins,
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    }
    command = [sys.executable, "-c", PARSE_IN_A_SCHEDULER, str(path)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert "['ends_in_trigger'] {} ['Planning', 'LocalExecutor']" in done.stdout.splitlines(), done.stdout + done.stderr
