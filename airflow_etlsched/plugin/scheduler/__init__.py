"""What runs inside Airflow's scheduler loop."""
