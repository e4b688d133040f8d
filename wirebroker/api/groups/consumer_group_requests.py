"""The step that the handlers of consumer groups share."""

from wirebroker.api.request_context import RequestContext
from wirebroker.config.consumer_views import ConsumerSettings
from wirebroker.protocol.errors import ApiError, ErrorCode


def check_enabled(context: RequestContext) -> None:
    settings = context.broker.settings.view(ConsumerSettings)
    if "consumer" not in settings.group_coordinator_rebalance_protocols:
        message = "The broker's group.coordinator.rebalance.protocols does not list consumer."
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
