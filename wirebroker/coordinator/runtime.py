"""Hosts a shard for each partition of an internal topic that this broker leads.

A decision is appended and replayed at once, so the next one builds on it. What waits is its reply,
until the high watermark has passed the shard's last write: nobody sees state that could be lost.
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
from wirebroker.host.bugs import contained
from wirebroker.host.machine import Clock
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log.checkpoint import CHECKPOINT_FILE
from wirebroker.log.scan import Damage
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.markers import EndTransactionMarker
from wirebroker.replica.delayed_produce import all_decided
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.coordinator")

_PAUSE_AFTER_FAILURE_MS = 1000
_RECORDS_PER_SLICE = 32
# A coordinator's client knows nothing of the log beneath it, and acts only on these two codes.
_COORDINATOR_CODES = {
    ErrorCode.NOT_LEADER_OR_FOLLOWER: ErrorCode.NOT_COORDINATOR,
    ErrorCode.KAFKA_STORAGE_ERROR: ErrorCode.NOT_COORDINATOR,
    ErrorCode.NOT_ENOUGH_REPLICAS: ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.REQUEST_TIMED_OUT: ErrorCode.COORDINATOR_NOT_AVAILABLE,
}


def as_coordinator_error(error: ApiError) -> ApiError:
    return ApiError(_COORDINATOR_CODES.get(error.code, error.code), error.message)


class CoordinatorRuntime(Generic[ShardT]):
    def __init__(
        self,
        topic: str,
        formats: RecordSerde,
        new_shard: Callable[[int, int], ShardT],
        *,
        replicas: ReplicaManager,
        clock: Clock,
        tasks: trio.Nursery,
        timeout_ms: int,
    ) -> None:
        """`new_shard` is given the partition and its leader epoch, the coordinator epoch."""
        self._topic = topic
        self._formats = formats
        self._new_shard = new_shard
        self._replicas = replicas
        self._clock = clock
        self._tasks = tasks
        self._timeout_ms = timeout_ms
        self._image = MetadataImage()
        self._hosted: dict[int, ShardContext[ShardT]] = {}
        self._alarm = trio.CancelScope()
        self._alarm_ms = math.inf
        tasks.start_soon(self._keep_time)

    @property
    def shards(self) -> list[ShardT]:
        """With what has yet to be committed, so no client may be answered from these."""
        hosted = self._hosted.values()
        return [each.shard for each in hosted if not (each.is_loading or each.is_stopped)]

    def partition_of(self, key: str) -> int:
        topic = self._image.topics.get(self._topic)
        if topic is None:
            raise ApiError(ErrorCode.NOT_COORDINATOR, "No client has yet asked FindCoordinator.")
        return partition_for(key, len(topic.partitions))

    async def run(
        self,
        key: str,
        decide: Callable[[ShardT], CoordinatorResult[ReplyT]],
        transaction: TransactionalWrite | None = None,
    ) -> ReplyT:
        return await self.run_in(self.partition_of(key), decide, transaction)

    async def read(self, key: str, look: Callable[[ShardT], ReplyT]) -> ReplyT:
        return await self.run(key, lambda shard: CoordinatorResult(look(shard)))

    async def read_all(
        self, look: Callable[[ShardT], ReplyT], take_turns: Callable[[], Awaitable[None]]
    ) -> list[ReplyT]:
        """A shard that has moved away, or whose disk has failed, is left out."""
        replies = []
        for partition in list(self._hosted):
            try:
                replies.append(
                    await self.run_in(partition, lambda shard: CoordinatorResult(look(shard)))
                )
            except ApiError as error:
                if error.code != ErrorCode.NOT_COORDINATOR:
                    raise
            await take_turns()
        return replies

    async def run_in(
        self,
        partition: int,
        decide: Callable[[ShardT], CoordinatorResult[ReplyT]],
        transaction: TransactionalWrite | None = None,
    ) -> ReplyT:
        hosted = await self._loaded(partition)
        try:
            reply = hosted.apply(decide(hosted.shard), transaction)
        except ApiError as error:
            raise as_coordinator_error(error) from None
        finally:
            self._reset_alarm(hosted)
        await self._await_commit(hosted)
        return reply

    async def write_marker(
        self, partition: int, marker: EndTransactionMarker, *, bumps_epoch: bool
    ) -> None:
        hosted = await self._loaded(partition)
        try:
            hosted.replica.check_leader()
            hosted.apply_marker(marker, bumps_epoch=bumps_epoch)
        except ApiError as error:
            raise as_coordinator_error(error) from None
        await self._await_commit(hosted)

    async def _loaded(self, partition: int) -> ShardContext[ShardT]:
        """A request waits for the loading, where Kafka would send its client into back-off."""
        hosted = self._hosted.get(partition)
        if hosted is not None and hosted.is_loading:
            loading = hosted
            ended = Condition(lambda: not loading.is_loading, [hosted.loading_ended])
            await wait(ended, self._timeout_ms)
        if hosted is None or hosted.is_stopped:
            raise ApiError(ErrorCode.NOT_COORDINATOR, f"{self._topic}-{partition} is not led here.")
        if hosted.is_loading:
            raise ApiError(ErrorCode.COORDINATOR_LOAD_IN_PROGRESS)
        return hosted

    async def _await_commit(self, hosted: ShardContext[ShardT]) -> None:
        commit = hosted.last_write
        if not commit.is_decided():
            await wait(all_decided([commit]), self._timeout_ms)
        try:
            commit.check()
        except ApiError as error:
            raise as_coordinator_error(error) from None

    def follow(self, image: MetadataImage) -> None:
        """Call it after the replicas have followed the same image."""
        self._image = image
        topic = image.topics.get(self._topic)
        led = {
            state.partition: replica
            for state in (topic.partitions if topic else ())
            if (replica := self._replicas.get(self._topic, state.partition)) and replica.is_leader
        }
        for partition, hosted in list(self._hosted.items()):
            replica = hosted.replica
            if led.get(partition) is not replica or replica.state.leader_epoch != hosted.epoch:
                self._hosted.pop(partition).stop()
            elif not (hosted.is_loading or hosted.is_stopped):
                self._apply_unasked(hosted, hosted.shard.observe(image))
        for partition, replica in led.items():
            if partition not in self._hosted:
                self._host(partition, replica)

    def _host(self, partition: int, replica: Partition) -> None:
        shard = self._new_shard(partition, replica.state.leader_epoch)
        hosted = self._hosted[partition] = ShardContext(shard, replica, self._formats, self._clock)
        if replica.log.segments:
            self._tasks.start_soon(self._load, hosted)
        else:
            self._start(hosted)

    async def _load(self, hosted: ShardContext[ShardT]) -> None:
        log = hosted.replica.log
        with contained("loading", log.partition):
            try:
                for count, _ in enumerate(hosted.load(), 1):
                    if count % _RECORDS_PER_SLICE == 0:
                        await trio.lowlevel.checkpoint()
                    if hosted.is_stopped:
                        return
                self._start(hosted)
                return
            except Damage as damage:
                logger.error(
                    "Cannot load %s, so its groups or transactions are unavailable: %s. To go on "
                    "without what follows the damage, stop the broker and delete %s/%s",
                    *(log.partition, damage.message, log.path, CHECKPOINT_FILE),
                )
            except ApiError:  # The directory has logged it.
                await trio.sleep(_PAUSE_AFTER_FAILURE_MS / 1000)
                if not (hosted.is_stopped or log.is_closed):
                    self._host(log.partition.partition, hosted.replica)
        if not hosted.is_stopped:
            hosted.stop()

    def _start(self, hosted: ShardContext[ShardT]) -> None:
        hosted.is_loading = False
        self._apply_unasked(hosted, hosted.shard.start())
        self._apply_unasked(hosted, hosted.shard.observe(self._image))
        hosted.loading_ended.fire()

    def _apply_unasked(
        self, hosted: ShardContext[ShardT], decision: CoordinatorResult[None]
    ) -> None:
        """For decisions that no request is waiting on."""
        try:
            hosted.apply(decision)
        except ApiError as error:
            logger.warning("Could not write to %s. %s", hosted.replica.log.partition, error.message)
            hosted.paused_until_ms = self._clock.monotonic_ms() + _PAUSE_AFTER_FAILURE_MS
        self._reset_alarm(hosted)

    @staticmethod
    def _deadline_of(hosted: ShardContext[ShardT]) -> float:
        deadline = None if hosted.is_loading or hosted.is_stopped else hosted.shard.next_deadline
        return math.inf if deadline is None else max(deadline, hosted.paused_until_ms)

    def _reset_alarm(self, hosted: ShardContext[ShardT]) -> None:
        if self._deadline_of(hosted) < self._alarm_ms:
            self._alarm.cancel()

    def _expire(self, hosted: ShardContext[ShardT], now_ms: int) -> None:
        with contained("timers", hosted.replica.log.partition):
            self._apply_unasked(hosted, hosted.shard.expire(now_ms))
            return
        hosted.stop()  # Its state is in doubt, and a restart rebuilds it from the log.

    def note_clock_jump(self) -> None:
        """Deals at once with all that has become due."""
        now_ms = self._clock.monotonic_ms()
        for hosted in list(self._hosted.values()):
            while self._deadline_of(hosted) <= now_ms:
                self._expire(hosted, now_ms)
        self._alarm.cancel()

    async def _keep_time(self) -> None:
        while True:
            now_ms = self._clock.monotonic_ms()
            for hosted in list(self._hosted.values()):
                if self._deadline_of(hosted) <= now_ms:
                    self._expire(hosted, now_ms)
            self._alarm_ms = min(map(self._deadline_of, self._hosted.values()), default=math.inf)
            with trio.CancelScope() as self._alarm:
                await trio.sleep(max(self._alarm_ms - self._clock.monotonic_ms(), 0) / 1000)
