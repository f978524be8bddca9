"""Tools for use inside a task. They need the `etl` extra, and the scheduler never imports them."""
