"""The error that a user's mistake raises."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, the place and the fix."""
