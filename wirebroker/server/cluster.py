"""All the brokers of one process: usually one, or with `--brokers` a whole cluster."""

import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack

import trio

from wirebroker.cluster.image import NO_LEADER, Image, PartitionState
from wirebroker.cluster.registry import Registry
from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.host.waiting import wait
from wirebroker.replica.replica import Replica
from wirebroker.server.broker import Broker, run_broker
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.server.flood_filter import FloodFilter
from wirebroker.server.log_names import speak_as
from wirebroker.server.premises import Premises, take_premises
from wirebroker.server.registries import open_registry

logger = logging.getLogger("wirebroker.server")

_RECOVERY_PATIENCE_S = 5  # Copying a lost directory again may take far longer.


async def run_cluster(
    host: Host,
    settings: Sequence[Settings],
    *,
    task_status: trio.TaskStatus[Sequence[Broker]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Reports its brokers once they can serve, and stops cleanly when it is cancelled."""
    with ExitStack() as cleanup:
        about_clients, flood_filter = logging.getLogger("wirebroker.clients"), FloodFilter()
        about_clients.addFilter(flood_filter)
        cleanup.callback(about_clients.removeFilter, flood_filter)
        premises = await take_premises(host, settings, cleanup)
        async with open_registry(host, premises) as registry, trio.open_nursery() as tasks:
            if len(premises) > 1:
                _check_count(await registry.peek(), len(premises))
            brokers = await _Crew(host, registry, tasks).start(premises)
            if len(brokers) > 1:
                with trio.move_on_after(_RECOVERY_PATIENCE_S):
                    await _await_recovery(brokers)
            task_status.started(brokers)


def _check_count(image: Image, count: int) -> None:
    """Against the last run's. A broker may be left out only once nothing depends on it."""
    left_out = sorted(node_id for node_id in image.nodes if node_id > count)
    held = Counter(node_id for state in image.partitions() for node_id in state.replicas)
    if needed := [node_id for node_id in left_out if held[node_id]]:
        last = needed[-1]
        raise BrokerFailure(
            f"--brokers {count} leaves out broker {last}, which holds {held[last]} replicas; "
            f"use --brokers {last}, and to do with fewer, first move the replicas off with "
            "kafka-reassign-partitions"
        )
    for node_id in left_out:
        logger.info(
            "Broker %d holds no replica and is left out: it counts as down, and may be given "
            "replicas until `kafka-cluster unregister --id %d`",
            *(node_id, node_id),
        )
    for node_id in range(1, count + 1):
        if image.nodes and node_id not in image.nodes:
            logger.info("Broker %d is new: topics stay where they are until reassigned", node_id)


class _Crew:
    """Once all have started, the others go on without one that fails."""

    def __init__(self, host: Host, registry: Registry, tasks: trio.Nursery) -> None:
        self._host = host
        self._registry = registry
        self._tasks = tasks
        self._survivors = 0

    async def start(self, premises: Sequence[Premises]) -> list[Broker]:
        started: dict[int, Broker] = {}

        async def start_one(index: int) -> None:
            if len(premises) > 1:
                speak_as(premises[index].settings.view(NodeSettings).node_id)
            started[index] = await self._tasks.start(self._run, premises[index])

        async with trio.open_nursery() as starting:  # No broker is ready before all have joined.
            for index in range(len(premises)):
                starting.start_soon(start_one, index)
        self._survivors = len(premises)
        return [started[index] for index in sorted(started)]

    async def _run(self, premises: Premises, task_status: trio.TaskStatus[Broker]) -> None:
        try:
            await run_broker(self._host, premises, self._registry, task_status=task_status)
        except* BrokerFailure as failures:
            self._survivors -= 1
            if self._survivors < 1:
                raise
            logger.error("Stopped, and the others go on: %s", first_cause(failures))


async def _await_recovery(brokers: Sequence[Broker]) -> None:
    """After a crash the longest logs are elected, and show their records only once copied."""
    links = [broker.parts.link for broker in brokers]

    def is_whole(state: PartitionState) -> bool:
        return state.leader != NO_LEADER and {*state.isr, *state.adding} == {*state.replicas}

    await wait(
        Condition(
            lambda: all(is_whole(state) for link in links for state in link.image.partitions()),
            [link.changed for link in links],
        )
    )
    for broker in brokers:
        for replica in broker.parts.replicas:
            await wait(_shows_all_committed(replica))


def _shows_all_committed(replica: Replica) -> Condition:
    return Condition(
        lambda: replica.leadership is None or replica.knows_committed_end, [replica.changed]
    )
