"""AssignReplicasToDirs: a broker tells the controller which log directories hold its replicas."""

from wirebroker.api.request_context import BROKERS_ONLY, RequestContext, handles
from wirebroker.controller import broker_registration
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import BrokerRegistration
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import assign_replicas_to_dirs as wire
from wirebroker.protocol.topics import id_to_text


@handles(wire.Request, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    def decide(delta: MetadataDelta) -> list[wire.DirectoryData]:
        node = broker_registration.check_broker_epoch(
            delta, request.broker_id, request.broker_epoch
        )
        return [
            wire.DirectoryData(each.id, [_assign(delta, node, t, each.id) for t in each.topics])
            for each in request.directories
        ]

    try:
        return wire.Response(directories=await context.broker.controller.decide(decide))
    except ApiError as error:
        return wire.Response(error_code=error.code)


def _assign(
    delta: MetadataDelta,
    node: BrokerRegistration,
    topic: wire.RequestedTopicData,
    directory_id: bytes,
) -> wire.TopicData:
    results = [wire.PartitionData(each.partition_index) for each in topic.partitions]
    image = delta.image
    for result in results:
        try:
            state = image.partition(image.topic_name(topic.topic_id), result.partition_index)
            broker_registration.assign_directory(delta, node, state, id_to_text(directory_id))
        except ApiError as error:
            result.error_code = error.code
    return wire.TopicData(topic.topic_id, results)
