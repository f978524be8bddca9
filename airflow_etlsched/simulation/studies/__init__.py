"""The published studies, rerun on seeded workloads."""
