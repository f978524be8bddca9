"""What we keep in Airflow's database."""
