"""`for_every`: a long job cut into chunks. `in_task.py` runs it in one process's workers, `group.py` across Airflow."""
