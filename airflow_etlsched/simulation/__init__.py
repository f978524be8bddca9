"""Scenarios, and the event loop that plays them through the core."""
