"""What a handler returns when its response has to wait."""

from collections.abc import Callable

from wirebroker.host.signal import Condition
from wirebroker.protocol.schema import Message


class DelayedResponse:
    """The connection parks it in the purgatory. Produce and Fetch wait this way.

    Once the condition is met or the timeout expires, `respond` builds the response. It runs in
    whichever task made the change, so it cannot block. If `yields` is set, the wait also ends when
    a request of another API queues behind this one.
    """

    __slots__ = ("condition", "respond", "timeout_ms", "yields")

    def __init__(
        self,
        condition: Condition,
        timeout_ms: float,
        respond: "Callable[[], Reply]",
        yields: bool = False,
    ) -> None:
        self.condition = condition
        self.timeout_ms = timeout_ms
        self.respond = respond
        self.yields = yields


Reply = Message | DelayedResponse | None  # None if no response is due.
