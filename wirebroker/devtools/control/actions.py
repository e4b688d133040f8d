"""What a cluster does by itself sooner or later, made to happen now."""

from collections.abc import Iterator, Sequence
from functools import partial

from wirebroker.coordinator.routing import home_of
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.metadata.image import PartitionState
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import alter_partition_reassignments as reassign
from wirebroker.protocol.messages import elect_leaders, init_producer_id
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from wirebroker.replica.partition import Partition
from wirebroker.server.broker import Broker
from wirebroker.txn.shard import TransactionShard
from wirebroker.txn.transaction import TransactionState

_PATIENCE_S = 30
_MARKERS_S = 5


async def move_leader(brokers: BrokerControl, topic: str, partition: int, to: int | None) -> int:
    """It becomes the preferred leader too, or the controller would move the partition back."""

    def state() -> PartitionState:
        return brokers.any().parts.metadata.image.partition(topic, partition)

    before, image = state(), brokers.any().parts.metadata.image
    active = sorted(node.id for node in image.nodes.values() if node.is_active)
    others = [each for each in (*before.replicas, *active) if each != before.leader]
    heir = next((each for each in others if each in active), None) if to is None else to
    if heir is None or heir not in active:
        lack = "no other broker is" if heir is None else f"broker {heir!r} is not"
        message = f"Cannot move {topic}-{partition}: {lack} in the cluster."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    replicas = [heir, *(each for each in before.replicas if each != heir)][: len(before.replicas)]
    wanted = reassign.ReassignableTopic(
        topic, [reassign.ReassignablePartition(partition, replicas)]
    )
    reply = await brokers.call(None, reassign.Request(topics=[wanted]))
    for result in (reply, *(each for moved in reply.responses for each in moved.partitions)):
        assert isinstance(result, reassign.Response | reassign.ReassignablePartitionResponse)
        raise_for_code(result.error_code, result.error_message)

    def has_caught_up() -> bool:
        return heir in state().isr and not state().is_reassigning

    if await brokers.wait_until(has_caught_up, _PATIENCE_S):
        chosen = [elect_leaders.TopicPartitions(topic, [partition])]
        await brokers.call(None, elect_leaders.Request(topic_partitions=chosen))
    if state().leader != heir:
        message = f"Broker {heir} has not caught up on {topic}-{partition}, and cannot lead it yet."
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)
    await brokers.wait_until_stable()
    return heir


async def rebalance(brokers: BrokerControl, group: str) -> None:
    image = brokers.any().parts.metadata.image
    if OFFSETS_TOPIC not in image.topics:
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {group!r}.")
    coordinator = brokers.broker(home_of(image, OFFSETS_TOPIC, group).leader)
    await coordinator.parts.groups.run(group, lambda shard: shard.rebalance(group))


def roll(brokers: BrokerControl, topic: str) -> None:
    for broker, replica in _replicas_of(brokers, topic):
        log = replica.log
        if log.segments and log.segments[-1].size:
            try:
                log.roll(broker.parts.host.wall_ms())
            except OSError as error:
                raise log.directory.refusal(error) from None


async def compact(brokers: BrokerControl, topic: str) -> None:
    for _, replica in _replicas_of(brokers, topic):
        if "compact" not in replica.log.settings.cleanup_policy:
            message = f"Topic {topic!r} is not compacted: give it cleanup.policy=compact."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
    roll(brokers, topic)
    for broker, replica in list(_replicas_of(brokers, topic)):
        if not await brokers.run_on(broker, partial(broker.cleaner.clean_now, replica)):
            message = f"The compaction of {replica.log.partition} was cut short; see the log."
            raise ApiError(ErrorCode.KAFKA_STORAGE_ERROR, message)


def _replicas_of(brokers: BrokerControl, topic: str) -> Iterator[tuple[Broker, Partition]]:
    partitions = brokers.any().parts.metadata.image.topic(topic).partitions
    for broker in brokers.running:
        for state in partitions:
            replica = broker.parts.replicas.get(topic, state.partition)
            if replica and not replica.log.is_closed:
                yield broker, replica


async def catch_up_with_clock(brokers: BrokerControl) -> None:
    """Timers sleep in real time, and must be told of a jump."""
    shards: list[TransactionShard] = []
    for broker in brokers.running:
        parts = broker.parts
        for shard in parts.transactions.shards:
            shard.sweep_now()
            shards.append(shard)
        for timed in (parts.transactions, parts.groups, parts.shares):
            timed.note_clock_jump()
    await _await_markers(brokers, shards)
    for broker in brokers.running:
        await brokers.run_on(broker, broker.parts.log_manager.expire_now)


async def abort_transactions(brokers: BrokerControl) -> None:
    """As a new producer with the same id would."""
    for broker in brokers.running:
        for shard in broker.parts.transactions.shards:
            for name, transaction in list(shard.transactions.items()):
                if transaction.state is TransactionState.ONGOING:
                    request = init_producer_id.Request(name, transaction.timeout_ms)
                    await brokers.call(broker.parts.metadata.node_id, request)
            await _await_markers(brokers, [shard])


async def _await_markers(brokers: BrokerControl, shards: Sequence[TransactionShard]) -> None:
    def are_sent() -> bool:
        return not any(each.is_prepared for shard in shards for each in shard.transactions.values())

    await brokers.wait_until(are_sent, _MARKERS_S, TRANSACTIONS_TOPIC)
