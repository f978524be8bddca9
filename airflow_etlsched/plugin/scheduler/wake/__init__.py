"""The scheduler acts on events, in place of sleeping and examining runs in turn. Start reading at `waker.py`."""
