"""The transaction log: a transaction as a record of __transaction_state, in Kafka's format."""

from typing import Final

from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.messages import transaction_records as wire
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import Field
from wirebroker.protocol.topics import TopicPartition, group_by_topic
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.txn.transaction import (
    NO_PRODUCER_ID_AND_EPOCH,
    TransactionMetadata,
    TransactionState,
)

_VALUE_VERSION = 1


class StoredTransaction(wire.TransactionLogValue):
    """Kafka's TransactionLogValue plus a tagged field, which Kafka's tools skip.

    Kafka keeps the previous producer epoch only in memory, so after a restart it fences a producer
    that is only retrying an epoch bump or recovering from a transaction timeout.
    """

    __slots__ = ("previous_producer_epoch",)
    FIELDS = (  # type: ignore[assignment]  # The base's is typed by its length.
        *wire.TransactionLogValue.FIELDS,
        Field("previous_producer_epoch", "int16", first=1, tag=100),
    )

    def __init__(
        self,
        producer_id: int = 0,
        previous_producer_id: int = -1,
        next_producer_id: int = -1,
        producer_epoch: int = 0,
        next_producer_epoch: int = -1,
        transaction_timeout_ms: int = 0,
        transaction_status: int = 0,
        transaction_partitions: list[wire.PartitionsSchema] | None = None,
        transaction_last_update_timestamp_ms: int = 0,
        transaction_start_timestamp_ms: int = 0,
        client_transaction_version: int = 0,
        previous_producer_epoch: int = -1,
    ) -> None:
        super().__init__(
            producer_id,
            previous_producer_id,
            next_producer_id,
            producer_epoch,
            next_producer_epoch,
            transaction_timeout_ms,
            transaction_status,
            transaction_partitions,
            transaction_last_update_timestamp_ms,
            transaction_start_timestamp_ms,
            client_transaction_version,
        )
        self.previous_producer_epoch = previous_producer_epoch


SERDE: Final = RecordSerde({wire.TransactionLogKey: StoredTransaction})


def to_record(transactional_id: str, transaction: TransactionMetadata | None) -> CoordinatorRecord:
    key = wire.TransactionLogKey(transactional_id)
    if transaction is None:
        return CoordinatorRecord(key, None)
    topics = [
        wire.PartitionsSchema(*each) for each in group_by_topic(transaction.partitions).items()
    ]
    value = StoredTransaction(
        producer_id=transaction.producer.id,
        producer_epoch=transaction.producer.epoch,
        previous_producer_id=transaction.previous.id,
        previous_producer_epoch=transaction.previous.epoch,
        next_producer_id=transaction.next_producer_id,
        transaction_timeout_ms=transaction.timeout_ms,
        transaction_status=transaction.state,
        transaction_partitions=None if transaction.state is TransactionState.EMPTY else topics,
        transaction_last_update_timestamp_ms=transaction.updated_ms,
        transaction_start_timestamp_ms=transaction.started_ms,
        client_transaction_version=transaction.version,
    )
    return CoordinatorRecord(key, value, _VALUE_VERSION)


def from_record(record: CoordinatorRecord) -> tuple[str, TransactionMetadata | None]:
    key, value, _ = record
    assert isinstance(key, wire.TransactionLogKey)
    if not isinstance(value, StoredTransaction):
        return key.transactional_id, None
    if value.transaction_status not in tuple(TransactionState):
        raise MalformedMessage(f"there is no transaction state {value.transaction_status}")
    previous = ProducerIdAndEpoch(value.previous_producer_id, value.previous_producer_epoch)
    partitions = [
        TopicPartition(topic.topic, partition)
        for topic in value.transaction_partitions or ()
        for partition in topic.partition_ids
    ]
    return key.transactional_id, TransactionMetadata(
        ProducerIdAndEpoch(value.producer_id, value.producer_epoch),
        value.transaction_timeout_ms,
        value.transaction_last_update_timestamp_ms,
        TransactionState(value.transaction_status),
        tuple(partitions),
        value.transaction_start_timestamp_ms,
        value.client_transaction_version,
        previous if previous.epoch >= 0 else NO_PRODUCER_ID_AND_EPOCH,
        value.next_producer_id,
    )
