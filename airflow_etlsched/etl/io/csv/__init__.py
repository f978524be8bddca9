"""CSV as people save it. Every tool reads it through `file.py`."""
