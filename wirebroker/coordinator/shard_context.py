"""A shard and its partition: loads the shard, then appends and replays each result's records."""

import logging
from collections import deque
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import (
    CoordinatorRecord,
    CoordinatorResult,
    CoordinatorShard,
    ReplyT,
)
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Signal
from wirebroker.log.producer_state import VerificationGuard
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.records.batch import NO_PRODUCER, NO_TIMESTAMP
from wirebroker.records.markers import EndTransactionMarker, read_marker
from wirebroker.records.record import ProducerIdAndEpoch, build_batch, read_records
from wirebroker.replica.delayed_produce import DelayedProduce
from wirebroker.replica.partition import LogAppendInfo, Partition

logger = logging.getLogger("wirebroker.coordinator")

ShardT = TypeVar("ShardT", bound=CoordinatorShard)


class TransactionalWrite(NamedTuple):
    producer: ProducerIdAndEpoch
    guard: VerificationGuard | None


class ShardContext(Generic[ShardT]):
    """Kafka's CoordinatorContext. It lasts for one leader epoch.

    It raises the log's errors, which the runtime maps to coordinator errors.
    """

    def __init__(self, shard: ShardT, replica: Partition, serde: RecordSerde, clock: Clock):
        self.shard = shard
        self.replica = replica
        self.epoch = replica.state.leader_epoch
        self.is_loading = True
        self.is_stopped = False
        self.loading_ended = Signal()
        self.paused_until_ms = 0  # Timers are paused after one of their writes fails.
        self._serde = serde
        self._clock = clock
        end_offset = replica.log.end_offset
        self._last_write = LogAppendInfo(end_offset, end_offset, NO_TIMESTAMP, self.epoch)
        self._effects: deque[tuple[int, Callable[[], None]]] = deque()
        replica.changed.connect(self._release_effects)

    def load(self) -> Iterator[None]:
        """Replay the log into the shard, yielding after each record."""
        for batch in self.replica.log.batches(0):
            header = batch.header
            if marker := read_marker(batch):
                self.shard.replay_end_transaction_marker(header.producer_id, marker.committed)
            producer_id = header.producer_id if header.is_transactional else NO_PRODUCER
            for offset, _, key, value in () if header.is_control else read_records(batch):
                try:
                    self.shard.replay(self._serde.decode(key, value), offset, producer_id)
                except MalformedMessage as error:
                    partition = self.replica.log.partition
                    logger.warning("Skipping offset %d of %s: %s", offset, partition, error)
                yield
            yield

    def apply(
        self, result: CoordinatorResult[ReplyT], transaction: TransactionalWrite | None = None
    ) -> ReplyT:
        if result.records:
            try:
                self._append(result, transaction)
            except ApiError as error:
                # A failed append is truncated, so the shard still matches its log.
                if result.on_failure:
                    result.on_failure(error)
                raise
            producer_id = transaction.producer.id if transaction else NO_PRODUCER
            for offset, record in enumerate(result.records, self._last_write.base_offset):
                self.shard.replay(record, offset, producer_id)
        if result.effects:
            self._effects += [(self._last_write.end_offset, each) for each in result.effects]
            self._release_effects()
        return result.reply

    def _append(
        self, result: CoordinatorResult[ReplyT], transaction: TransactionalWrite | None
    ) -> None:
        replica, now_ms = self.replica, self._clock.wall_ms()
        replica.check_leader()
        replica.check_min_isr()
        producer, guard = transaction or (None, None)
        pairs, size_bytes = [], 0
        for record in result.records:
            key, value = pair = self._encode(record)
            pairs.append(pair)
            # Every key repeats an id that the request sent once, so check the size as it grows.
            size_bytes += len(key) + len(value or b"")
            self._check_size(size_bytes)
        batch = build_batch(pairs, now_ms, producer)
        self._check_size(batch.header.size)
        self._last_write = replica.append(batch, guard, now_ms)

    def _check_size(self, size_bytes: int) -> None:
        limit, topic = (
            self.replica.validation_policy.max_batch_bytes,
            self.replica.log.partition.topic,
        )
        if size_bytes > limit:
            message = f"The records exceed {limit} bytes, the max.message.bytes of {topic}."
            raise ApiError(ErrorCode.MESSAGE_TOO_LARGE, message)

    def _encode(self, record: CoordinatorRecord) -> tuple[bytes, bytes | None]:
        try:
            return self._serde.encode(record)
        except MalformedMessage as error:
            raise ApiError(
                ErrorCode.MESSAGE_TOO_LARGE, f"The record cannot be encoded: {error}."
            ) from None

    def apply_marker(self, marker: EndTransactionMarker, *, bumps_epoch: bool) -> None:
        now_ms = self._clock.wall_ms()
        self._last_write = self.replica.append_marker(marker, now_ms, bumps_epoch=bumps_epoch)
        self.shard.replay_end_transaction_marker(marker.producer.id, marker.committed)

    @property
    def last_write(self) -> DelayedProduce:
        return DelayedProduce(self.replica, self._last_write)

    def _release_effects(self) -> None:
        if self.replica.state.leader_epoch == self.epoch:
            while self._effects and self._effects[0][0] <= self.replica.high_watermark:
                self._effects.popleft()[1]()

    def stop(self) -> None:
        self.replica.changed.disconnect(self._release_effects)
        self.is_stopped, self.is_loading = True, False
        self._effects.clear()
        self.shard.on_unloaded()
        self.loading_ended.fire()
