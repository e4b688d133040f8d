"""The exceptions of the Spark helpers."""


class SetupError(Exception):
    """Something that the user can fix. The message is one line, and gives the remedy."""


class QueryError(Exception):
    """A streaming query has failed, stopped early, or not caught up in time."""
