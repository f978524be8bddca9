"""What limits a start: slots, reservations and Airflow's concurrency limits."""
