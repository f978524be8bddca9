"""From hints and history to durations."""
