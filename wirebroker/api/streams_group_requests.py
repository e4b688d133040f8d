"""What the handlers of streams groups share."""

from wirebroker.api.call import Call
from wirebroker.config.streams_views import StreamsSettings
from wirebroker.protocol.errors import ApiError, ErrorCode


def check_enabled(call: Call) -> None:
    protocols = call.broker.settings.view(StreamsSettings).group_coordinator_rebalance_protocols
    if "streams" not in protocols:
        message = "Streams groups are off: add streams to group.coordinator.rebalance.protocols."
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
