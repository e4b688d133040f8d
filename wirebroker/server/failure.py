"""The exception for a fatal error, at startup or while running."""


class BrokerFailure(Exception):
    """A fatal error. Its message is one line that gives the cause and the remedy."""


def first_cause(failure: BaseException) -> BaseException:
    """Unwrap the exception groups that trio nurseries add, and return the first exception."""
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return failure
