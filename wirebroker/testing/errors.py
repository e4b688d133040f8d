"""The one exception that a `Cluster` raises."""


class ClusterError(Exception):
    """`code` is the name of Kafka's error code, if one applies."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code
