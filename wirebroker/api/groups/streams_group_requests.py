"""Helpers shared by the streams group handlers."""

from collections.abc import Iterable, Iterator

from wirebroker.api.request_context import RequestContext
from wirebroker.config.streams_views import StreamsSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import streams_group_describe as describe
from wirebroker.protocol.messages import streams_group_heartbeat as heartbeat


def check_streams_protocol_enabled(context: RequestContext) -> None:
    protocols = context.broker.settings.view(StreamsSettings).group_coordinator_rebalance_protocols
    if "streams" not in protocols:
        message = "Streams groups are off: add streams to group.coordinator.rebalance.protocols."
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)


def topics_in(
    subtopologies: Iterable[heartbeat.Subtopology | describe.Subtopology],
) -> Iterator[str]:
    for each in subtopologies:
        yield from (*each.source_topics, *each.repartition_sink_topics)
        yield from (topic.name for topic in each.repartition_source_topics)
        yield from (topic.name for topic in each.state_changelog_topics)
