"""The interface through which the client sends requests to brokers."""

from typing import Protocol

from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import ApiRequest, ResponseT


class Transport(Protocol):
    async def call(self, node_id: int | None, request: ApiRequest[ResponseT]) -> ResponseT:
        """None is any broker. A failure to get the reply is NETWORK_EXCEPTION.

        The transport picks the version, so a request must be right at all of them.
        """


class NonRetriableError(ApiError):
    """Trying again will not help, whatever its code usually means."""
