"""Carries this broker's proposals for ISRs to the controller, and looks out for laggards."""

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
from wirebroker.protocol.topics import by_topic
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager

logger = logging.getLogger("wirebroker.replica")

_RETRY_PAUSE_S = 0.05
_MOST_IN_A_REQUEST = 5000


class AlterPartitionManager:
    def __init__(
        self, replicas: ReplicaManager, channel: ControllerChannel, settings: ReplicationSettings
    ) -> None:
        self._replicas = replicas
        self._channel = channel
        self._max_lag_ms = settings.replica_lag_time_max_ms
        self._proposing: dict[Partition, None] = {}
        self._proposed = Signal()

    def note_proposal(self, replica: Partition) -> None:
        self._proposing[replica] = None
        self._proposed.fire()

    async def watch_for_laggards(self) -> None:
        while True:
            await trio.sleep(max(self._max_lag_ms / 2, 1) / 1000)
            lagging = [replica for replica in self._replicas if replica.drop_laggards()]
            if lagging:
                logger.warning(
                    "Shrinking the ISR of %s and %d more partitions: a follower has been behind "
                    "for replica.lag.time.max.ms",
                    *(lagging[0].log.partition, len(lagging) - 1),
                )

    async def run(self) -> None:
        """The reply is not needed: the image that comes with it settles each proposal."""
        while True:
            await wait(Condition(lambda: bool(self._proposing), [self._proposed]))
            asked = [(replica, replica.proposal) for replica in self._proposing if replica.proposal]
            self._proposing = dict.fromkeys(replica for replica, _ in asked)
            del asked[_MOST_IN_A_REQUEST:]
            if asked:
                with suppress(ApiError):  # The channel logs a controller that stays out of reach.
                    await self._channel.ask(self._request([replica for replica, _ in asked]))
            if any(replica.proposal is proposal for replica, proposal in asked):
                await trio.sleep(_RETRY_PAUSE_S)

    def _request(self, replicas: Sequence[Partition]) -> wire.Request:
        topics = by_topic((replica.log.topic_id, _asked(replica)) for replica in replicas)
        listed = [wire.RequestedTopicData(*each) for each in topics.items()]
        return wire.Request(
            self._channel.metadata.node_id, self._channel.metadata.broker_epoch, listed
        )


def _asked(replica: Partition) -> wire.RequestedPartitionData:
    state, members = replica.state, (replica.proposal or {}).items()
    return wire.RequestedPartitionData(
        state.partition,
        state.leader_epoch,
        new_isr_with_epochs=[wire.BrokerState(*member) for member in members],
        partition_epoch=state.partition_epoch,
    )
