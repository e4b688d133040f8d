"""Moves a partition's leadership to another broker."""

from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.metadata.image import PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import alter_partition_reassignments as reassign
from wirebroker.protocol.messages import elect_leaders

_CATCH_UP_TIMEOUT_S = 30


async def move_leader(
    brokers: BrokerControl, topic: str, partition: int, to: int | None = None
) -> int:
    def state() -> PartitionState:
        return brokers.image.partition(topic, partition)

    before = state()
    active = sorted(node.id for node in brokers.image.nodes.values() if node.is_active)
    others = [each for each in (*before.replicas, *active) if each != before.leader]
    target = next((each for each in others if each in active), None) if to is None else to
    if target is None or target not in active:
        cause = "no other broker is" if target is None else f"broker {target!r} is not"
        message = f"Cannot move {topic}-{partition}: {cause} in the cluster."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    replicas = [target, *(each for each in before.replicas if each != target)]
    await _reassign(brokers, topic, partition, replicas[: len(before.replicas)])

    def has_caught_up() -> bool:
        return target in state().isr and not state().is_reassigning

    if await brokers.wait_until(has_caught_up, _CATCH_UP_TIMEOUT_S):
        chosen = [elect_leaders.TopicPartitions(topic, [partition])]
        await brokers.call(None, elect_leaders.Request(topic_partitions=chosen))
    if state().leader != target:
        message = f"Broker {target} has not caught up on {topic}-{partition}, so it cannot lead."
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)
    await brokers.wait_until_stable()
    return target


async def _reassign(
    brokers: BrokerControl, topic: str, partition: int, replicas: list[int]
) -> None:
    moved = reassign.ReassignableTopic(topic, [reassign.ReassignablePartition(partition, replicas)])
    response = await brokers.call(None, reassign.Request(topics=[moved]))
    raise_for_code(response.error_code, response.error_message)
    for result in response.responses[0].partitions:
        raise_for_code(result.error_code, result.error_message)
