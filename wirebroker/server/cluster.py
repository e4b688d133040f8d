"""All the brokers of one process: usually one, or with `--brokers` a whole cluster."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack

import trio

from wirebroker.cluster.image import NO_LEADER
from wirebroker.cluster.registry import Registry
from wirebroker.config.settings import Settings
from wirebroker.config.views import NodeSettings
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.host.waiting import wait
from wirebroker.server.broker import Broker, run_broker
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.server.flood_filter import FloodFilter
from wirebroker.server.log_names import speak_as
from wirebroker.server.premises import Premises, take_premises
from wirebroker.server.registries import open_registry

logger = logging.getLogger("wirebroker.server")

_ELECTION_PATIENCE_MS = 2000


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
            brokers = await _Crew(host, registry, tasks).start(premises)
            if len(brokers) > 1:
                await wait(_all_led(brokers), _ELECTION_PATIENCE_MS)
            task_status.started(brokers)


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


def _all_led(brokers: Sequence[Broker]) -> Condition:
    """After a crash the controller must first ask who has the longest log."""
    links = [broker.parts.link for broker in brokers]
    return Condition(
        lambda: all(s.leader != NO_LEADER for link in links for s in link.image.partitions()),
        [link.changed for link in links],
    )
