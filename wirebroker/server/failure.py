"""The one exception by which a broker declines to start, or to go on."""


class BrokerFailure(Exception):
    """Its message is one line that names the cause and the remedy."""


def first_cause(failure: BaseException) -> BaseException:
    """Each nursery that it has passed through has wrapped it in a group."""
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return failure
