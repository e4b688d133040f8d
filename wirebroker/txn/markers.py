"""Carries a prepared transaction to its end: a marker in each partition, then the COMPLETE record.

The client has been told the outcome, so nothing here gives up. It stops only with its shard, and
whoever loads that shard next begins again.
"""

import logging
from collections.abc import Sequence

import trio

from wirebroker.controller.producer_ids import ProducerIdPool
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import NO_LEADER
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import write_txn_markers as wire
from wirebroker.protocol.topics import TopicPartition, by_topic
from wirebroker.txn.shard import PreparedTransaction, TransactionShard
from wirebroker.txn.transaction import LAST_EPOCH, TransactionState

logger = logging.getLogger("wirebroker.txn")

_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 10, 1000

Unmarked = dict[TopicPartition, int]  # With the error code of the last attempt.


class TransactionMarkerSender:
    def __init__(
        self,
        runtime: CoordinatorRuntime[TransactionShard],
        metadata: MetadataCache,
        peers: Peers,
        producer_ids: ProducerIdPool,
    ) -> None:
        self._runtime = runtime
        self._metadata = metadata
        self._peers = peers
        self._producer_ids = producer_ids

    async def finish(self, ending: PreparedTransaction) -> None:
        """A task for each transaction, so that one that is stuck holds up no other."""
        unmarked: Unmarked = dict.fromkeys(ending.transaction.partitions, ErrorCode.NONE)
        pause_ms = _FIRST_PAUSE_MS
        while not ending.shard.is_stopped:
            try:
                await self._mark(ending, unmarked)
                await self._complete(ending)
            except ApiError as error:
                if pause_ms < _LONGEST_PAUSE_MS <= 2 * pause_ms:
                    name = ending.transactional_id
                    logger.warning("Still trying to end the transaction of %.300r. %s", name, error)
                await trio.sleep(pause_ms / 1000)
                pause_ms = min(2 * pause_ms, _LONGEST_PAUSE_MS)
            else:
                return

    async def _mark(self, ending: PreparedTransaction, unmarked: Unmarked) -> None:
        """One attempt at each, which strikes off those that need no other."""
        image, by_leader = self._metadata.image, dict[int, list[TopicPartition]]()
        for partition in list(unmarked):
            if not image.has_partition(*partition):
                del unmarked[partition]  # Its topic has been deleted.
            elif (leader := image.partition(*partition).leader) == NO_LEADER:
                unmarked[partition] = ErrorCode.LEADER_NOT_AVAILABLE
            else:
                by_leader.setdefault(leader, []).append(partition)
        if len(by_leader) == 1:
            await self._send(ending, *by_leader.popitem(), unmarked)
        elif by_leader:
            async with trio.open_nursery() as calls:
                for leader, partitions in by_leader.items():
                    calls.start_soon(self._send, ending, leader, partitions, unmarked)
        for partition, code in unmarked.items():
            raise ApiError(ErrorCode(code), f"{partition} does not have its marker.")

    async def _send(
        self,
        ending: PreparedTransaction,
        leader: int,
        partitions: Sequence[TopicPartition],
        unmarked: Unmarked,
    ) -> None:
        transaction = ending.transaction
        marker = wire.WritableTxnMarker(
            *transaction.producer,
            transaction.state is TransactionState.PREPARE_COMMIT,
            [wire.WritableTxnMarkerTopic(*each) for each in by_topic(partitions).items()],
            ending.shard.epoch,
            transaction.version,
        )
        try:
            response = await self._peers.call(leader, wire.Request([marker]))
        except ApiError as error:
            unmarked.update(dict.fromkeys(partitions, error.code))
            return
        for topic in response.markers[0].topics:
            for result in topic.partitions:
                partition = TopicPartition(topic.name, result.partition_index)
                if result.error_code:
                    unmarked[partition] = result.error_code
                else:
                    del unmarked[partition]

    async def _complete(self, ending: PreparedTransaction) -> None:
        if ending.transaction.successor.epoch > LAST_EPOCH:
            await self._producer_ids.fill()
        if not ending.shard.is_stopped:
            await self._runtime.run_in(ending.shard.partition, lambda shard: shard.complete(ending))
