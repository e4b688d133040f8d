"""The coordinator runtime: runs a shard for each led partition of an internal topic.

An operation's records are appended and replayed immediately, so the next operation sees them. Its
response waits until the high watermark passes the shard's last write, so that no client sees state
that could still be lost.
"""

import logging
import math
from collections.abc import Awaitable, Callable
from typing import Generic

import trio

from wirebroker.coordinator.routing import partition_for
from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import CoordinatorResult, ReplyT
from wirebroker.coordinator.shard_context import ShardContext, ShardT, TransactionalWrite
from wirebroker.host.error_isolation import isolate_errors
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log.checkpoint import CHECKPOINT_FILE
from wirebroker.log.scan import CorruptBatch
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.replica.delayed_produce import can_complete_produce
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.coordinator")

_RETRY_BACKOFF_MS = 1000
_RECORDS_PER_SLICE = 32
# Clients of a coordinator handle only these two codes, so log errors are mapped to them.
_COORDINATOR_CODES = {
    ErrorCode.NOT_LEADER_OR_FOLLOWER: ErrorCode.NOT_COORDINATOR,
    ErrorCode.KAFKA_STORAGE_ERROR: ErrorCode.NOT_COORDINATOR,
    ErrorCode.NOT_ENOUGH_REPLICAS: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.REQUEST_TIMED_OUT: ErrorCode.COORDINATOR_NOT_AVAILABLE,
}


def as_coordinator_error(error: ApiError) -> ApiError:
    return ApiError(_COORDINATOR_CODES.get(error.code, error.code), error.message)


class CoordinatorRuntime(Generic[ShardT]):
    """Loads and unloads the shards of one internal topic, and runs their operations and timers."""

    def __init__(
        self,
        topic: str,
        serde: RecordSerde,
        new_shard: Callable[[int, int], ShardT],
        *,
        replicas: ReplicaManager,
        clock: Clock,
        tasks: trio.Nursery,
        timeout_ms: int,
    ) -> None:
        """`new_shard` takes the partition and its leader epoch, which is the coordinator epoch."""
        self._topic = topic
        self._serde = serde
        self._new_shard = new_shard
        self._replicas = replicas
        self._clock = clock
        self._tasks = tasks
        self._timeout_ms = timeout_ms
        self._image = MetadataImage()
        self._contexts: dict[int, ShardContext[ShardT]] = {}
        self._wakeup = trio.CancelScope()
        self._wakeup_ms = math.inf
        tasks.start_soon(self._run_timers)

    @property
    def shards(self) -> list[ShardT]:
        """The loaded shards. They include uncommitted state, so never answer a client from them."""
        context = self._contexts.values()
        return [each.shard for each in context if not (each.is_loading or each.is_stopped)]

    def partition_of(self, key: str) -> int:
        topic = self._image.topics.get(self._topic)
        if topic is None:
            raise ApiError(
                ErrorCode.NOT_COORDINATOR,
                f"{self._topic} does not exist yet. Send FindCoordinator.",
            )
        return partition_for(key, len(topic.partitions))

    async def run(
        self,
        key: str,
        operation: Callable[[ShardT], CoordinatorResult[ReplyT]],
        transaction: TransactionalWrite | None = None,
    ) -> ReplyT:
        return await self.run_on_partition(self.partition_of(key), operation, transaction)

    async def read(self, key: str, query: Callable[[ShardT], ReplyT]) -> ReplyT:
        return await self.run(key, lambda shard: CoordinatorResult(query(shard)))

    async def read_all(
        self, query: Callable[[ShardT], ReplyT], yield_control: Callable[[], Awaitable[None]]
    ) -> list[ReplyT]:
        """Read every shard, skipping those that were unloaded or whose disk has failed."""
        replies = []
        for partition in list(self._contexts):
            try:
                replies.append(
                    await self.run_on_partition(
                        partition, lambda shard: CoordinatorResult(query(shard))
                    )
                )
            except ApiError as error:
                if error.code != ErrorCode.NOT_COORDINATOR:
                    raise
            await yield_control()
        return replies

    async def run_on_partition(
        self,
        partition: int,
        operation: Callable[[ShardT], CoordinatorResult[ReplyT]],
        transaction: TransactionalWrite | None = None,
    ) -> ReplyT:
        context = await self._loaded_context(partition)
        try:
            reply = context.apply(operation(context.shard), transaction)
        except ApiError as error:
            raise as_coordinator_error(error) from None
        finally:
            self._reset_wakeup(context)
        await self._await_commit(context)
        return reply

    async def write_marker(
        self, partition: int, marker: EndTransactionMarker, *, bumps_epoch: bool
    ) -> None:
        """Write a transaction marker to the shard's partition, and wait for it to be committed."""
        context = await self._loaded_context(partition)
        try:
            context.replica.check_leader()
            context.apply_marker(marker, bumps_epoch=bumps_epoch)
        except ApiError as error:
            raise as_coordinator_error(error) from None
        await self._await_commit(context)

    async def _loaded_context(self, partition: int) -> ShardContext[ShardT]:
        """Wait for the shard to load. Kafka instead makes the client back off and retry."""
        context = self._contexts.get(partition)
        if context is not None and context.is_loading:
            loading = context
            ended = Condition(lambda: not loading.is_loading, [context.loading_ended])
            await wait(ended, self._timeout_ms)
        if context is None or context.is_stopped:
            raise ApiError(
                ErrorCode.NOT_COORDINATOR, f"This broker does not lead {self._topic}-{partition}."
            )
        if context.is_loading:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        return context

    async def _await_commit(self, context: ShardContext[ShardT]) -> None:
        commit = context.last_write
        if not commit.can_complete():
            await wait(can_complete_produce([commit]), self._timeout_ms)
        try:
            commit.raise_if_failed()
        except ApiError as error:
            raise as_coordinator_error(error) from None

    def on_metadata_update(self, image: MetadataImage) -> None:
        """Load and unload shards to match `image`. The replica manager must apply it first."""
        self._image = image
        topic = image.topics.get(self._topic)
        led = {
            state.partition: replica
            for state in (topic.partitions if topic else ())
            if (replica := self._replicas.get(self._topic, state.partition)) and replica.is_leader
        }
        for partition, context in list(self._contexts.items()):
            replica = context.replica
            if led.get(partition) is not replica or replica.state.leader_epoch != context.epoch:
                self._contexts.pop(partition).stop()
            elif not (context.is_loading or context.is_stopped):
                self._apply_internal(context, context.shard.on_metadata_update(image))
        for partition, replica in led.items():
            if partition not in self._contexts:
                self._create_context(partition, replica)

    def _create_context(self, partition: int, replica: Partition) -> None:
        shard = self._new_shard(partition, replica.state.leader_epoch)
        context = self._contexts[partition] = ShardContext(shard, replica, self._serde, self._clock)
        if replica.log.segments:
            self._tasks.start_soon(self._load, context)
        else:
            self._on_loaded(context)

    async def _load(self, context: ShardContext[ShardT]) -> None:
        log = context.replica.log
        with isolate_errors("loading", log.partition):
            try:
                for count, _ in enumerate(context.load(), 1):
                    if count % _RECORDS_PER_SLICE == 0:
                        await trio.lowlevel.checkpoint()
                    if context.is_stopped:
                        return
                self._on_loaded(context)
                return
            except CorruptBatch as damage:
                logger.error(
                    "Cannot load %s, so its groups or transactions are unavailable: %s. To discard "
                    "everything after the corruption, stop the broker and delete %s/%s",
                    *(log.partition, damage.message, log.path, CHECKPOINT_FILE),
                )
            except ApiError:  # The log directory has logged the error.
                await trio.sleep(_RETRY_BACKOFF_MS / 1000)
                if not (context.is_stopped or log.is_closed):
                    self._create_context(log.partition.partition, context.replica)
        if not context.is_stopped:
            context.stop()

    def _on_loaded(self, context: ShardContext[ShardT]) -> None:
        context.is_loading = False
        self._apply_internal(context, context.shard.on_loaded())
        self._apply_internal(context, context.shard.on_metadata_update(self._image))
        context.loading_ended.fire()

    def _apply_internal(
        self, context: ShardContext[ShardT], result: CoordinatorResult[None]
    ) -> None:
        """Apply the result of a timer or a metadata update, which no request is waiting for."""
        try:
            context.apply(result)
        except ApiError as error:
            logger.warning(
                "Could not write to %s. %s", context.replica.log.partition, error.message
            )
            context.paused_until_ms = self._clock.monotonic_ms() + _RETRY_BACKOFF_MS
        self._reset_wakeup(context)

    @staticmethod
    def _deadline_of(context: ShardContext[ShardT]) -> float:
        deadline = None if context.is_loading or context.is_stopped else context.shard.next_deadline
        return math.inf if deadline is None else max(deadline, context.paused_until_ms)

    def _reset_wakeup(self, context: ShardContext[ShardT]) -> None:
        if self._deadline_of(context) < self._wakeup_ms:
            self._wakeup.cancel()

    def _run_due_timer(self, context: ShardContext[ShardT], now_ms: int) -> None:
        with isolate_errors("timers", context.replica.log.partition):
            self._apply_internal(context, context.shard.run_due_timer(now_ms))
            return
        context.stop()  # Its state may be inconsistent. A restart rebuilds it from the log.

    def on_clock_jump(self) -> None:
        """Run all timers that are now due."""
        now_ms = self._clock.monotonic_ms()
        for context in list(self._contexts.values()):
            while self._deadline_of(context) <= now_ms:
                self._run_due_timer(context, now_ms)
        self._wakeup.cancel()

    async def _run_timers(self) -> None:
        while True:
            now_ms = self._clock.monotonic_ms()
            for context in list(self._contexts.values()):
                if self._deadline_of(context) <= now_ms:
                    self._run_due_timer(context, now_ms)
            self._wakeup_ms = min(map(self._deadline_of, self._contexts.values()), default=math.inf)
            with trio.CancelScope() as self._wakeup:
                await trio.sleep(max(self._wakeup_ms - self._clock.monotonic_ms(), 0) / 1000)
