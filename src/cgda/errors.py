"""The errors that users are meant to see, without a traceback."""

import errno


class CgdaError(ValueError):
    """A fault in the user's input or set-up. Its message names the cause and the remedy."""


def explain(error: BaseException) -> str | None:
    """The message for a fault that a user can mend; None for one of ours."""
    if isinstance(error, CgdaError):
        return str(error)
    if isinstance(error, OSError):
        remedy = "Free some disk space" if error.errno in (errno.ENOSPC, errno.EDQUOT) else "Mend that"
        return f"{error}. {remedy}, then run the same command again."
    return None
