"""The one error that users are meant to read."""


class InputError(ValueError):
    """Something that the user wrote cannot be used. The message is one line and names the place."""
