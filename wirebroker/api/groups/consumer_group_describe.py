"""ConsumerGroupDescribe: a group's epochs, and each member's current and target assignment."""

from collections.abc import Iterable
from functools import partial

from wirebroker.api.groups.group_requests import (
    authorize_group_topics,
    check_consumer_protocol_enabled,
    check_duplicates,
    check_group_id,
    for_each_group,
)
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.consumer_views import ConsumerSettings
from wirebroker.coordinator.groups.consumer.group import ConsumerGroup
from wirebroker.coordinator.groups.consumer.members import by_topic_id
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import consumer_group_describe as wire
from wirebroker.protocol.topics import TopicIdPartition
from wirebroker.security.resources import AclOperation, Resource

_CLASSIC_MEMBER, _CONSUMER_MEMBER = 0, 1


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        check_consumer_protocol_enabled(context)
        check_duplicates(request.group_ids)
    except ApiError as error:
        return wire.Response(
            groups=[_error_result(group_id, error) for group_id in request.group_ids]
        )
    groups = await for_each_group(request.group_ids, partial(_describe, context))
    if request.include_authorized_operations:
        for group in groups:
            if not group.error_code:
                group.authorized_operations = context.authorized_operations(
                    Resource.group(group.group_id)
                )
    return wire.Response(groups=groups)


async def _describe(context: RequestContext, group_id: str) -> wire.DescribedGroup:
    try:
        context.authorize(AclOperation.DESCRIBE, Resource.group(group_id))
        check_group_id(group_id)
        group = await context.broker.groups.read(
            group_id, lambda shard: _describe_group(context, shard.consumers.find(group_id))
        )
        assignments = (each for m in group.members for each in (m.assignment, m.target_assignment))
        authorize_group_topics(
            context, (t.topic_name for each in assignments if each for t in each.topic_partitions)
        )
    except ApiError as error:
        return _error_result(group_id, error)
    return group


def _describe_group(context: RequestContext, group: ConsumerGroup) -> wire.DescribedGroup:
    names = {subscription: sorted(subscription.names) for subscription in group.subscribers}
    members = [
        wire.Member(
            member_id,
            metadata.instance_id,
            metadata.rack_id,
            group.current_assignment(member_id).epoch,
            *metadata.client,
            subscribed_topic_names=names[metadata.subscription],
            subscribed_topic_regex=metadata.subscription.pattern,
            assignment=_assignment(context.image, group.current_assignment(member_id).held),
            target_assignment=_assignment(context.image, group.target_assignment(member_id)),
            member_type=_CLASSIC_MEMBER if metadata.classic else _CONSUMER_MEMBER,
        )
        for member_id, metadata in group.members.items()
    ]
    return wire.DescribedGroup(
        group_id=group.id,
        group_state=group.state.value,
        group_epoch=group.epoch,
        assignment_epoch=group.assignment_epoch,
        assignor_name=group.preferred_assignor(
            context.broker.settings.view(ConsumerSettings).assignors
        ),
        members=members,
    )


def _assignment(image: MetadataImage, partitions: Iterable[TopicIdPartition]) -> wire.Assignment:
    return wire.Assignment(
        [
            wire.TopicPartitions(topic_id, image.topic_names[topic_id], indexes)
            for topic_id, indexes in by_topic_id(partitions).items()
            if topic_id in image.topic_names
        ]
    )


def _error_result(group_id: str, error: ApiError) -> wire.DescribedGroup:
    return wire.DescribedGroup(error.code, error.message, group_id)
