"""Airflow's own executors, with planning mixed in. Each is imported only when it is configured."""
