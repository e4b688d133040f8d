"""Before a transaction first writes to a partition, its coordinator must know of it (KIP-890).

Otherwise no marker would ever come, and read_committed consumers would stop there for good.
"""

from collections.abc import Mapping, Sequence

import trio

from wirebroker.config.views import TransactionSettings
from wirebroker.coordinator.routing import home_of
from wirebroker.host.machine import Clock
from wirebroker.log.producer_state import VerificationGuard
from wirebroker.metadata.cache import MetadataCache
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.messages import add_partitions_to_txn as wire
from wirebroker.protocol.topics import TRANSACTIONS_TOPIC, TopicPartition, by_topic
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
        enrols: bool,
    ) -> dict[TopicPartition, VerificationResult]:
        """For each partition, a refusal, or the guard to append with.

        Under transaction version 2 the write itself `enrols` its partition. Before that the client
        had to, and we only ask whether it did.
        """
        verdicts: dict[TopicPartition, VerificationResult] = {}
        for partition, sequence in first_sequences.items():
            try:
                verdicts[partition] = self._replicas.leader(*partition).log.producers.guard(
                    producer, sequence, bumps_epoch=enrols, now_ms=self._clock.wall_ms()
                )
            except ApiError as error:
                verdicts[partition] = error
        unknown = [
            partition for partition, each in verdicts.items() if isinstance(each, VerificationGuard)
        ]
        if unknown and (enrols or self._settings.transaction_partition_verification_enable):
            codes = await self._ask_patiently(transactional_id, producer, unknown, enrols)
            verdicts |= {partition: _refusal(code) for partition, code in codes.items() if code}
        return verdicts

    async def _ask_patiently(
        self,
        transactional_id: str,
        producer: ProducerIdAndEpoch,
        partitions: Sequence[TopicPartition],
        enrols: bool,
    ) -> dict[TopicPartition, int]:
        """The last transaction's markers may still be on their way, and that soon passes."""
        topics = [wire.AddPartitionsToTxnTopic(*each) for each in by_topic(partitions).items()]
        question = wire.AddPartitionsToTxnTransaction(
            transactional_id, *producer, not enrols, topics
        )
        settings, clock = self._settings, self._clock
        give_up_ms = clock.monotonic_ms() + settings.add_partitions_to_txn_retry_backoff_max_ms
        while True:
            try:
                codes = await self._ask(question)
            except ApiError as error:
                return dict.fromkeys(partitions, error.code)
            is_busy = enrols and ErrorCode.CONCURRENT_TRANSACTIONS in codes.values()
            if not is_busy or clock.monotonic_ms() >= give_up_ms:
                return codes
            await trio.sleep(settings.add_partitions_to_txn_retry_backoff_ms / 1000)

    async def _ask(self, question: wire.AddPartitionsToTxnTransaction) -> dict[TopicPartition, int]:
        home = home_of(self._metadata.image, TRANSACTIONS_TOPIC, question.transactional_id)
        response = await self._peers.call(home.leader, wire.Request([question]))
        raise_for_code(response.error_code)
        return {
            TopicPartition(topic.name, result.partition_index): result.partition_error_code
            for topic in response.results_by_transaction[0].topic_results
            for result in topic.results_by_partition
        }


def _refusal(code: int) -> ApiError:
    if code == ErrorCode.PRODUCER_FENCED:
        return ApiError(ErrorCode.INVALID_PRODUCER_EPOCH, "The producer has been fenced.")
    message = f"The transaction coordinator does not allow this write: {ErrorCode(code).name}."
    return ApiError(ErrorCode(code), message)
