"""Helpers shared by the group request handlers."""

from collections.abc import Awaitable, Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import trio

from wirebroker.api.request_context import RequestContext
from wirebroker.config.consumer_views import ConsumerSettings
from wirebroker.coordinator.groups.result_builder import PendingResponse
from wirebroker.coordinator.runtime import as_coordinator_error
from wirebroker.coordinator.shard import ReplyT
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security.resources import AclOperation, Resource

GroupT = TypeVar("GroupT")

_GROUPS_PER_YIELD = 32
_MAX_DUPLICATES = 100


def check_group_id(group_id: str) -> None:
    """For requests from members. Offsets may still use the empty group id, for compatibility."""
    if not group_id:
        raise ApiError(ErrorCode.INVALID_GROUP_ID, "The group id is empty.")


def check_duplicates(requested: Sequence[Hashable]) -> None:
    """Each duplicate is answered in full, so a small request could demand a huge response."""
    if len(requested) > _MAX_DUPLICATES and len(requested) - len(set(requested)) > _MAX_DUPLICATES:
        message = f"The request has more than {_MAX_DUPLICATES} duplicate entries."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)


def topic_denials(
    context: RequestContext, operation: AclOperation, names: Iterable[str]
) -> dict[str, ApiError]:
    denials = (
        (name, context.denial(operation, Resource.topic(name))) for name in dict.fromkeys(names)
    )
    return {name: denial for name, denial in denials if denial}


def authorize_subscription(
    context: RequestContext, group_id: str, topics: Iterable[str] | None
) -> None:
    context.authorize(AclOperation.READ, Resource.group(group_id))
    for name in topics or ():
        context.authorize(AclOperation.DESCRIBE, Resource.topic(name))


def authorize_group_topics(context: RequestContext, topics: Iterable[str]) -> None:
    """Require Describe on the topics of a group's description. The error must not name them."""
    if context.broker.authorizer and topic_denials(context, AclOperation.DESCRIBE, topics):
        message = "The group uses a topic that this client may not describe."
        raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED, message)


async def await_response(context: RequestContext, pending: PendingResponse[ReplyT]) -> ReplyT:
    await context.caller.wait(pending.is_ready)
    try:
        return pending.result()
    except ApiError as error:
        raise as_coordinator_error(error) from None


async def for_each_group(
    groups: Sequence[GroupT], serve: Callable[[GroupT], Awaitable[ReplyT]]
) -> list[ReplyT]:
    replies = []
    for group in groups:
        replies.append(await serve(group))
        if len(replies) % _GROUPS_PER_YIELD == 0:
            await trio.lowlevel.checkpoint()
    return replies


def check_consumer_protocol_enabled(context: RequestContext) -> None:
    settings = context.broker.settings.view(ConsumerSettings)
    if "consumer" not in settings.group_coordinator_rebalance_protocols:
        message = "The broker's group.coordinator.rebalance.protocols does not list consumer."
        raise ApiError(ErrorCode.UNSUPPORTED_VERSION, message)
