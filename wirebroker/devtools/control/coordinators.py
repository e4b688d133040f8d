"""Makes the coordinators act now on what they would otherwise do at a timeout."""

from collections.abc import Sequence

from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.routing import coordinator_for
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import init_producer_id
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC
from wirebroker.txn.shard import TransactionShard
from wirebroker.txn.transaction import TransactionState

_MARKERS_TIMEOUT_S = 5

BY_A_FAULT = "by a fault"  # As a rebalance's detail.


async def run_due_timers(brokers: BrokerControl) -> None:
    """Timers sleep in real time, so they must be told that the clock was advanced."""
    shards: list[TransactionShard] = []
    for broker in brokers.running:
        parts = broker.services
        for shard in parts.transactions.shards:
            shard.expire_overdue()
            shards.append(shard)
        for timed in (parts.transactions, parts.groups, parts.shares):
            timed.on_clock_jump()
    await _await_markers(brokers, shards)


async def abort_transactions(brokers: BrokerControl) -> None:
    """Abort each ongoing transaction, as a new producer with the same transactional id would."""
    for broker in brokers.running:
        for shard in broker.services.transactions.shards:
            for name, transaction in list(shard.transactions.items()):
                if transaction.state is TransactionState.ONGOING:
                    request = init_producer_id.Request(name, transaction.timeout_ms)
                    await brokers.call(broker.services.metadata.node_id, request)
            await _await_markers(brokers, [shard])


async def rebalance(brokers: BrokerControl, group: str, detail: str | None = None) -> None:
    await group_coordinator(brokers, group).run(group, lambda shard: shard.rebalance(group, detail))


async def evict(
    brokers: BrokerControl, group: str, member_id: str, detail: str | None = None
) -> None:
    coordinator = group_coordinator(brokers, group)
    await coordinator.run(group, lambda shard: shard.evict(group, member_id, detail))


def group_coordinator(brokers: BrokerControl, group: str) -> CoordinatorRuntime[GroupShard]:
    if OFFSETS_TOPIC not in brokers.image.topics:
        raise ApiError(ErrorCode.GROUP_ID_NOT_FOUND, f"There is no group {group!r}.")
    node_id = coordinator_for(brokers.image, OFFSETS_TOPIC, group).leader
    return brokers.broker(node_id).services.groups


async def _await_markers(brokers: BrokerControl, shards: Sequence[TransactionShard]) -> None:
    def are_sent() -> bool:
        return not any(each.is_prepared for shard in shards for each in shard.transactions.values())

    await brokers.wait_until(are_sent, _MARKERS_TIMEOUT_S, TRANSACTIONS_TOPIC)
