"""The error that users see."""


class BssError(ValueError):
    """Something the user can put right. The message is one sentence: the cause and what to do."""
