"""Reading Airflow's database into the core's state."""
