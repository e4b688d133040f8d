"""Sends ISR changes to the controller with AlterPartition, and checks for lagging followers."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import trio

from wirebroker.config.views import ReplicationSettings
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import alter_partition as wire
from wirebroker.protocol.topics import group_by_topic
from wirebroker.replica.partition import Partition, PartitionContext

logger = logging.getLogger("wirebroker.replica")

_RETRY_BACKOFF_S = 0.05
_MAX_PARTITIONS_PER_REQUEST = 5000


class AlterPartitionManager:
    def __init__(
        self, context: PartitionContext, channel: ControllerChannel, settings: ReplicationSettings
    ) -> None:
        self._context = context
        self._channel = channel
        self._max_lag_ms = settings.replica_lag_time_max_ms
        self._pending: dict[Partition, None] = {}
        self._submitted = Signal()

    def submit(self, replica: Partition) -> None:
        self._pending[replica] = None
        self._submitted.fire()

    async def shrink_isrs_periodically(self) -> None:
        """Every half of replica.lag.time.max.ms, shrink the ISRs that have a lagging follower."""
        while True:
            await trio.sleep(max(self._max_lag_ms / 2, 1) / 1000)
            lagging = [
                replica for replica in list(self._context.replicating) if replica.maybe_shrink_isr()
            ]
            if lagging:
                first = lagging[0]
                behind = sorted({*first.state.isr} - {*(first.pending_isr or ())})
                logger.warning(
                    "Shrinking the ISR of %s and %d more partitions: broker %s has been behind "
                    "for replica.lag.time.max.ms",
                    *(first.log.partition, len(lagging) - 1, " and ".join(map(str, behind))),
                )

    async def run(self) -> None:
        """Send pending ISR changes. The resulting metadata, not the response, completes each."""
        while True:
            await wait(Condition(lambda: bool(self._pending), [self._submitted]))
            sent = [
                (replica, replica.pending_isr) for replica in self._pending if replica.pending_isr
            ]
            self._pending = dict.fromkeys(replica for replica, _ in sent)
            del sent[_MAX_PARTITIONS_PER_REQUEST:]
            if sent:
                with suppress(ApiError):  # The channel logs it if the controller stays unreachable.
                    await self._channel.call_and_catch_up(
                        self._request([replica for replica, _ in sent])
                    )
            if any(replica.pending_isr is isr for replica, isr in sent):
                await trio.sleep(_RETRY_BACKOFF_S)

    def _request(self, replicas: Sequence[Partition]) -> wire.Request:
        topics = group_by_topic(
            (replica.log.topic_id, _partition_data(replica)) for replica in replicas
        )
        listed = [wire.RequestedTopicData(*each) for each in topics.items()]
        return wire.Request(
            self._channel.metadata.node_id, self._channel.metadata.broker_epoch, listed
        )


def _partition_data(replica: Partition) -> wire.RequestedPartitionData:
    state, members = replica.state, (replica.pending_isr or {}).items()
    return wire.RequestedPartitionData(
        state.partition,
        state.leader_epoch,
        new_isr_with_epochs=[wire.BrokerState(*member) for member in members],
        partition_epoch=state.partition_epoch,
    )
