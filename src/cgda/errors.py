"""The errors that users are meant to see, without a traceback."""

import errno
import textwrap

DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


class CgdaError(ValueError):
    """A fault in the user's input or set-up. Its message names the cause and the remedy."""


def is_out_of_memory(error: BaseException) -> bool:
    # torch raises a plain RuntimeError on a CPU, and from CUDA's libraries. cuDNN finds no engine without a workspace.
    signs = ("out of memory", "allocate memory", "ALLOC_FAILED", "OutOfMemoryError", "unable to find an engine")
    error = unmasked(error)
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and any(s in repr(error) for s in signs))


def unmasked(error: BaseException) -> BaseException:
    """Ending a spoilt CUDA capture raises an error of its own, over the one that spoilt it."""
    return error.__context__ or error if "previous error during capture" in str(error) else error


def brief(error: BaseException) -> str:
    """A library's error as part of one line."""
    return textwrap.shorten(str(error), 300, placeholder=" …") or type(error).__name__


def explain(error: BaseException) -> str | None:
    """The message for a fault that a user can mend; None for one of ours."""
    if isinstance(error, CgdaError):
        return str(error)
    if is_out_of_memory(error):
        return "Out of memory. Give a smaller input, or lower the batch or size in params.yaml, and run it again."
    if isinstance(error, OSError):
        remedy = "Free some disk space" if error.errno in DISK_FULL else "Mend that"
        return f"{error}. {remedy}, then run the same command again."
    # torch.save, for one, raises an error of its own when the disk is full.
    cause = error.__cause__ or error.__context__
    return explain(cause) if isinstance(cause, OSError) and cause.errno in DISK_FULL else None
