"""Every figure in the docs comes from here: see docs/benchmarks.md."""
