"""Reading and writing files and databases, for all the tools. Start at `sources.py`."""
