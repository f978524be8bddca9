"""A DAG of 2,000 tasks. It has a file of its own because each task parses its DAG's file as it starts."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("large", schedule=None):
    wait = BashOperator(task_id="wait", bash_command="true")
    wait >> [BashOperator(task_id=f"part{n}", bash_command="true") for n in range(1999)]
