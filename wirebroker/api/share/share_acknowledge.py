"""ShareAcknowledge: a member accepts, releases, rejects or renews records that it has acquired."""

from wirebroker.api import leader_hints
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.share.share_requests import acknowledge, check_ids, leader_hint
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import share_acknowledge as wire
from wirebroker.protocol.topics import group_by_topic
from wirebroker.share.keys import FINAL_EPOCH


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    manager, epoch = context.broker.shares.service.partition_manager, request.share_session_epoch
    try:
        ids = check_ids(context, request.group_id, request.member_id)
        session = manager.sessions.resume(*ids, epoch)
    except ApiError as error:
        return wire.Response(error_code=error.code, error_message=error.message)
    requested = {
        (topic.topic_id, each.partition_index): each.acknowledgement_batches
        for topic in request.topics
        for each in topic.partitions
    }
    outcomes = await acknowledge(
        context,
        session,
        requested,
        may_renew=request.is_renew_ack,
        is_closing=epoch == FINAL_EPOCH,
    )
    responses, leaders = [], set()
    for partition, failure in outcomes.items():
        data = wire.PartitionData(partition[1], current_leader=wire.LeaderIdAndEpoch())
        if failure:
            data.error_code, data.error_message = failure.code, failure.message
        if leader := leader_hint(context, partition, failure):
            data.current_leader = wire.LeaderIdAndEpoch(*leader)
            leaders.add(leader[0])
        responses.append((partition[0], data))
    settings = manager.group_settings(session.group_id)
    return wire.Response(
        acquisition_lock_timeout_ms=settings.share_record_lock_duration_ms,
        responses=[
            wire.ShareAcknowledgeTopicResponse(*each) for each in group_by_topic(responses).items()
        ],
        node_endpoints=[wire.NodeEndpoint(*a) for a in leader_hints.addresses_of(context, leaders)],
    )
