"""A throwaway Airflow, and the workload that `make demo` runs on it. The live tests use both."""
