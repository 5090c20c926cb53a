"""The errors and warnings that users may catch."""


class InputError(ValueError):
    """Input that cannot be used. The message names the cause, the place and the fix."""


class ConvergenceError(RuntimeError):
    """A solver could not reach its tolerance, and was given no step limit to stop at."""


class ConvergenceWarning(UserWarning):
    """A solver stopped at the user's step limit, short of its tolerance."""


class MissingExtraError(ImportError):
    """A feature needs a package that is not installed. The message gives the command."""
