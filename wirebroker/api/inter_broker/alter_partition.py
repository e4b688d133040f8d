"""AlterPartition: a leader asks the controller to change its partitions' ISRs (KIP-497)."""

from wirebroker.api.request_context import BROKERS_ONLY, RequestContext, handles
from wirebroker.controller import broker_registration
from wirebroker.controller.alter_isr import ANY_EPOCH, alter_isr
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import alter_partition as wire


@handles(wire.Request, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    def decide(delta: MetadataDelta) -> list[wire.TopicData]:
        sender = broker_registration.check_broker_epoch(
            delta, request.broker_id, request.broker_epoch
        ).id
        requested = [(t.topic_id, p.partition_index) for t in request.topics for p in t.partitions]
        if len(set(requested)) < len(requested):
            raise ApiError(ErrorCode.INVALID_REQUEST, "The request names a partition twice.")
        return [
            wire.TopicData(t.topic_id, [_alter(delta, sender, t.topic_id, p) for p in t.partitions])
            for t in request.topics
        ]

    try:
        return wire.Response(topics=await context.broker.controller.decide(decide))
    except ApiError as error:
        return wire.Response(error_code=error.code)


def _alter(
    delta: MetadataDelta, sender: int, topic_id: bytes, requested: wire.RequestedPartitionData
) -> wire.PartitionData:
    index = requested.partition_index
    isr = dict.fromkeys(requested.new_isr, ANY_EPOCH)
    isr |= {member.broker_id: member.broker_epoch for member in requested.new_isr_with_epochs}
    try:
        state = delta.image.partition(delta.image.topic_name(topic_id), index)
        state = alter_isr(
            delta, state, sender, requested.leader_epoch, requested.partition_epoch, isr
        )
    except ApiError as error:
        return wire.PartitionData(index, error.code)
    if state.leader != sender:  # The change completed a reassignment that removes the sender.
        return wire.PartitionData(index, ErrorCode.NEW_LEADER_ELECTED)
    return wire.PartitionData(
        index,
        leader_id=state.leader,
        leader_epoch=state.leader_epoch,
        isr=state.isr,
        partition_epoch=state.partition_epoch,
    )
