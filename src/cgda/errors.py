"""The one error that users are meant to see."""


class CgdaError(ValueError):
    """A fault in the user's input or set-up. Its message names the cause and the remedy."""
