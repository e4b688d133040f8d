"""Sends transaction markers to a prepared transaction's partitions, then writes its COMPLETE state.

The client already knows the outcome, so this retries indefinitely. It stops only when the shard is
unloaded, and the next coordinator starts again.
"""

import logging
from collections.abc import Sequence

import trio

from wirebroker.controller.producer_ids import ProducerIdManager
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import NO_LEADER
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import write_txn_markers as wire
from wirebroker.protocol.topics import TopicPartition, group_by_topic
from wirebroker.txn.shard import PreparedTransaction, TransactionShard
from wirebroker.txn.transaction import MAX_PRODUCER_EPOCH, TransactionState

logger = logging.getLogger("wirebroker.txn")

_INITIAL_BACKOFF_MS, _MAX_BACKOFF_MS = 10, 1000

# Partitions without a marker, with their last error code.
PendingPartitions = dict[TopicPartition, int]


class TransactionMarkerSender:
    """Kafka's TransactionMarkerChannelManager: sends WriteTxnMarkers to partition leaders."""

    def __init__(
        self,
        runtime: CoordinatorRuntime[TransactionShard],
        metadata: MetadataCache,
        peers: Peers,
        producer_ids: ProducerIdManager,
    ) -> None:
        self._runtime = runtime
        self._metadata = metadata
        self._peers = peers
        self._producer_ids = producer_ids

    async def finish(self, prepared: PreparedTransaction) -> None:
        """Runs as one task per transaction, so that a stuck transaction delays no other."""
        pending: PendingPartitions = dict.fromkeys(prepared.transaction.partitions, ErrorCode.NONE)
        backoff_ms = _INITIAL_BACKOFF_MS
        while not prepared.shard.is_stopped:
            try:
                await self._send_markers(prepared, pending)
                await self._complete(prepared)
            except ApiError as error:
                if backoff_ms < _MAX_BACKOFF_MS <= 2 * backoff_ms:
                    name = prepared.transactional_id
                    logger.warning("Still trying to end the transaction of %.300r. %s", name, error)
                await trio.sleep(backoff_ms / 1000)
                backoff_ms = min(2 * backoff_ms, _MAX_BACKOFF_MS)
            else:
                return

    async def _send_markers(
        self, prepared: PreparedTransaction, pending: PendingPartitions
    ) -> None:
        """Try each pending partition once, and remove those that are done."""
        image, by_leader = self._metadata.image, dict[int, list[TopicPartition]]()
        for partition in list(pending):
            if not image.has_partition(*partition):
                del pending[partition]  # Its topic has been deleted.
            elif (leader := image.partition(*partition).leader) == NO_LEADER:
                pending[partition] = ErrorCode.LEADER_NOT_AVAILABLE
            else:
                by_leader.setdefault(leader, []).append(partition)
        if len(by_leader) == 1:
            await self._send(prepared, *by_leader.popitem(), pending)
        elif by_leader:
            async with trio.open_nursery() as calls:
                for leader, partitions in by_leader.items():
                    calls.start_soon(self._send, prepared, leader, partitions, pending)
        for partition, code in pending.items():
            raise ApiError(ErrorCode(code), f"{partition} has no transaction marker yet.")

    async def _send(
        self,
        prepared: PreparedTransaction,
        leader: int,
        partitions: Sequence[TopicPartition],
        pending: PendingPartitions,
    ) -> None:
        transaction = prepared.transaction
        marker = wire.WritableTxnMarker(
            *transaction.producer,
            transaction.state is TransactionState.PREPARE_COMMIT,
            [wire.WritableTxnMarkerTopic(*each) for each in group_by_topic(partitions).items()],
            prepared.shard.epoch,
            transaction.version,
        )
        try:
            response = await self._peers.call(leader, wire.Request([marker]))
        except ApiError as error:
            pending.update(dict.fromkeys(partitions, error.code))
            return
        for topic in response.markers[0].topics:
            for result in topic.partitions:
                partition = TopicPartition(topic.name, result.partition_index)
                if result.error_code:
                    pending[partition] = result.error_code
                else:
                    del pending[partition]

    async def _complete(self, prepared: PreparedTransaction) -> None:
        if prepared.transaction.next_producer.epoch > MAX_PRODUCER_EPOCH:
            await self._producer_ids.ensure_block()
        if not prepared.shard.is_stopped:
            await self._runtime.run_on_partition(
                prepared.shard.partition, lambda shard: shard.complete(prepared)
            )
