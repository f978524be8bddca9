"""What is scheduled: DAGs, their runs, and pools."""
