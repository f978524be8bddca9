"""The errors that callers of the core handle."""


class InputError(ValueError):
    """Something that the user wrote cannot be used. The message is one line and names the place."""


class OutOfTime(Exception):
    """The time budget is spent. The work so far is kept, and the next call goes on from there."""
