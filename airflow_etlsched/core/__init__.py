"""Scheduling itself: no Airflow, no clock, no I/O."""
