"""A twin of stock Airflow: when it would have run each job, and how late each may start without ending after that."""
