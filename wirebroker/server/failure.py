"""The one exception by which a broker declines to start, or to go on."""


class BrokerFailure(Exception):
    """Its message is one line that names the cause and the remedy."""
