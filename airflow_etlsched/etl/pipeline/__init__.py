"""Steps joined by bounded queues of Arrow batches. `flow.py` builds the graph, and `runner.py` runs it."""
