"""Transaction verification (KIP-890): the coordinator must know a partition before its first write.

Otherwise the partition would never get a transaction marker, and the hanging transaction would
block read_committed consumers.
"""

from collections.abc import Mapping, Sequence

import trio

from wirebroker.config.views import TransactionSettings
from wirebroker.coordinator.routing import coordinator_for
from wirebroker.host.machine import Clock
from wirebroker.log.producer_state import VerificationGuard
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import add_partitions_to_txn as wire
from wirebroker.protocol.topics import TRANSACTIONS_TOPIC, TopicPartition, group_by_topic
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.replica.replica_manager import ReplicaManager

VerificationResult = VerificationGuard | ApiError | None


class TransactionVerifier:
    def __init__(
        self,
        settings: TransactionSettings,
        replicas: ReplicaManager,
        metadata: MetadataCache,
        peers: Peers,
        clock: Clock,
    ) -> None:
        self._settings = settings
        self._replicas = replicas
        self._metadata = metadata
        self._peers = peers
        self._clock = clock

    async def verify(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        first_sequences: Mapping[TopicPartition, int],
        *,
        adds_partitions: bool,
    ) -> dict[TopicPartition, VerificationResult]:
        """For each partition, an error or the verification guard to append with.

        Under transaction version 2 the write itself adds the partition to the transaction
        (`adds_partitions`). Before that the client adds it, and this only verifies that it did.
        """
        results: dict[TopicPartition, VerificationResult] = {}
        for partition, sequence in first_sequences.items():
            try:
                results[partition] = self._replicas.leader(
                    *partition
                ).log.producers.start_verification(
                    producer, sequence, bumps_epoch=adds_partitions, now_ms=self._clock.wall_ms()
                )
            except ApiError as error:
                results[partition] = error
        unknown = [
            partition for partition, each in results.items() if isinstance(each, VerificationGuard)
        ]
        if unknown and (
            adds_partitions or self._settings.transaction_partition_verification_enable
        ):
            codes = await self._add_with_retries(
                transactional_id, producer, unknown, adds_partitions
            )
            results |= {partition: _to_error(code) for partition, code in codes.items() if code}
        return results

    async def _add_with_retries(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        partitions: Sequence[TopicPartition],
        adds_partitions: bool,
    ) -> dict[TopicPartition, int]:
        """Retry briefly while the previous transaction's markers are still being written."""
        topics = [
            wire.AddPartitionsToTxnTopic(*each) for each in group_by_topic(partitions).items()
        ]
        transaction = wire.AddPartitionsToTxnTransaction(
            transactional_id, *producer, not adds_partitions, topics
        )
        settings, clock = self._settings, self._clock
        deadline_ms = clock.monotonic_ms() + settings.add_partitions_to_txn_retry_backoff_max_ms
        while True:
            try:
                codes = await self._add_partitions(transaction)
            except ApiError as error:
                return dict.fromkeys(partitions, error.code)
            is_busy = adds_partitions and ErrorCode.CONCURRENT_TRANSACTIONS in codes.values()
            if not is_busy or clock.monotonic_ms() >= deadline_ms:
                return codes
            await trio.sleep(settings.add_partitions_to_txn_retry_backoff_ms / 1000)

    async def _add_partitions(
        self, transaction: wire.AddPartitionsToTxnTransaction
    ) -> dict[TopicPartition, int]:
        coordinator = coordinator_for(
            self._metadata.image, TRANSACTIONS_TOPIC, transaction.transactional_id
        )
        response = await self._peers.call(coordinator.leader, wire.Request([transaction]))
        raise_for_code(response.error_code)
        return {
            TopicPartition(topic.name, result.partition_index): result.partition_error_code
            for topic in response.results_by_transaction[0].topic_results
            for result in topic.results_by_partition
        }


def _to_error(code: int) -> ApiError:
    if code == ErrorCode.PRODUCER_FENCED:
        return ApiError(ErrorCode.INVALID_PRODUCER_EPOCH, "The producer has been fenced.")
    message = f"The transaction coordinator does not allow this write: {ErrorCode(code).name}."
    return ApiError(ErrorCode(code), message)
