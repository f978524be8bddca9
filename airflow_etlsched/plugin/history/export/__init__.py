"""Airflow's history as a scenario. It only reads."""
