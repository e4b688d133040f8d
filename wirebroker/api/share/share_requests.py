"""Helpers shared by ShareFetch, ShareAcknowledge and ShareGroupHeartbeat."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from wirebroker.api import leader_hints
from wirebroker.api.request_context import RequestContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicIdPartition
from wirebroker.security.resources import AclOperation, Resource

if TYPE_CHECKING:
    from wirebroker.share.acknowledgements import AcknowledgementBatch
    from wirebroker.share.sessions import ShareSession

_MAX_MEMBER_ID_CHARACTERS = 36  # The length of a UUID.
_WRITE_WAIT_MS = 15_000  # Less than a client's request.timeout.ms.


def check_ids(
    context: RequestContext, group_id: str | None, member_id: str | None
) -> tuple[str, str]:
    """Validate both ids. Read access to the group is checked between the two, as in Kafka."""
    if group_id is None:
        raise ApiError(ErrorCode.INVALID_REQUEST, "The group id is null.")
    context.authorize(AclOperation.READ, Resource.group(group_id))
    if not member_id or len(member_id) > _MAX_MEMBER_ID_CHARACTERS:
        message = f"A member id has 1 to {_MAX_MEMBER_ID_CHARACTERS} characters."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return group_id, member_id


def authorize_read(context: RequestContext, partition: TopicIdPartition) -> None:
    topic_id, _ = partition
    name = context.image.topic_names.get(topic_id)
    if name and context.denial(AclOperation.READ, Resource.topic(name)):
        raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)  # Without the topic's name.


async def acknowledge(
    context: RequestContext,
    session: "ShareSession",
    requested: "Mapping[TopicIdPartition, Sequence[AcknowledgementBatch]]",
    *,
    may_renew: bool,
    is_closing: bool,
) -> dict[TopicIdPartition, ApiError | None]:
    """Apply the acknowledgements, and return each partition's error or None once it is durable."""
    manager = context.broker.shares.service.partition_manager
    outcomes: dict[TopicIdPartition, ApiError | None] = {}
    writes = {}
    for partition, batches in requested.items():
        try:
            authorize_read(context, partition)
            if write := manager.acknowledge(session, partition, batches, may_renew=may_renew):
                writes[partition] = write
        except ApiError as error:
            outcomes[partition] = error.with_traceback(None)
    if writes:  # Kafka lists a partition without batches only if another has some.
        outcomes = dict.fromkeys(requested) | outcomes
    releases = manager.close(session) if is_closing else []
    await context.caller.wait(manager.all_done([*writes.values(), *releases]), _WRITE_WAIT_MS)
    return outcomes | {partition: write.error() for partition, write in writes.items()}


def leader_hint(
    context: RequestContext, partition: TopicIdPartition, failure: ApiError | None
) -> tuple[int, int] | None:
    has_moved = failure is not None and leader_hints.has_leader_moved(failure.code)
    return leader_hints.leader_and_epoch(context, *partition) if has_moved else None
