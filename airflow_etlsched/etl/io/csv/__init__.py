"""CSV as people save it. Every tool reads it through `reader.py`."""
