"""The one exception that stands for a user's mistake."""


class UserError(ValueError):
    """Bad input or a missing prerequisite. The message names the file or key, and the cure.

    The command line prints it without a traceback and exits with status 2.
    """
