"""The page in Airflow's UI, and the routes behind it."""
