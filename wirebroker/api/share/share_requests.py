"""The steps that ShareFetch, ShareAcknowledge and ShareGroupHeartbeat have in common."""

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

_MAX_MEMBER_ID_CHARACTERS = 36  # A UUID's.
_SAVE_WAIT_MS = 15_000  # Less than a client's request.timeout.ms.


def check_ids(
    context: RequestContext, group_id: str | None, member_id: str | None
) -> tuple[str, str]:
    """And the right to read the group, which Kafka checks between the two."""
    if group_id is None:
        raise ApiError(ErrorCode.INVALID_REQUEST, "The group id is null.")
    context.require(AclOperation.READ, Resource.group(group_id))
    if not member_id or len(member_id) > _MAX_MEMBER_ID_CHARACTERS:
        message = f"A member id has 1 to {_MAX_MEMBER_ID_CHARACTERS} characters."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return group_id, member_id


def check_may_read(context: RequestContext, place: TopicIdPartition) -> None:
    topic_id, _ = place
    name = context.image.topic_names.get(topic_id)
    if name and context.denial(AclOperation.READ, Resource.topic(name)):
        raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)  # Without the topic's name.


async def acknowledge(
    context: RequestContext,
    session: "ShareSession",
    asked: "Mapping[TopicIdPartition, Sequence[AcknowledgementBatch]]",
    *,
    may_renew: bool,
    is_closing: bool,
) -> dict[TopicIdPartition, ApiError | None]:
    """Each partition's outcome, once it is durable."""
    deliveries = context.broker.shares.room.deliveries
    outcomes: dict[TopicIdPartition, ApiError | None] = {}
    savings = {}
    for place, batches in asked.items():
        try:
            check_may_read(context, place)
            if saving := deliveries.acknowledge(session, place, batches, may_renew=may_renew):
                savings[place] = saving
        except ApiError as error:
            outcomes[place] = error.with_traceback(None)
    if savings:  # Kafka mentions a partition that has no batches only beside one that has.
        outcomes = dict.fromkeys(asked) | outcomes
    releases = deliveries.close(session) if is_closing else []
    await context.caller.wait(deliveries.all_decided([*savings.values(), *releases]), _SAVE_WAIT_MS)
    return outcomes | {place: saving.refusal() for place, saving in savings.items()}


def leader_hint(
    context: RequestContext, place: TopicIdPartition, refusal: ApiError | None
) -> tuple[int, int] | None:
    has_moved = refusal is not None and leader_hints.has_leader_moved(refusal.code)
    return leader_hints.leader_and_epoch(context, *place) if has_moved else None
