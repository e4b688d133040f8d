"""Starts and stops the brokers of one process, together or one at a time."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

import trio

from wirebroker.api.request_context import Hooks
from wirebroker.config.views import NodeSettings
from wirebroker.controller.backends.backend import MetadataBackend
from wirebroker.controller.backends.embedded.backend import EmbeddedBackend
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.metadata.image import NO_LEADER, PartitionState
from wirebroker.replica.partition import Partition
from wirebroker.server.broker import Broker, run_broker
from wirebroker.server.broker_logging import set_logging_broker_id
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.server.resources import BrokerResources, reacquire_resources

logger = logging.getLogger("wirebroker.server")

_RECOVERY_TIMEOUT_S = 5  # Replicating a lost directory may take far longer.


class BrokerSupervisor:
    """After startup, the failure of one broker does not stop the others."""

    def __init__(
        self,
        host: Host,
        resources: Sequence[BrokerResources],
        backend: MetadataBackend,
        hooks: Hooks,
        tasks: trio.Nursery,
    ) -> None:
        self.resources = {each.settings.view(NodeSettings).node_id: each for each in resources}
        self.backend = backend
        self.running: dict[int, Broker] = {}
        self._host = host
        self._hooks = hooks
        self._tasks = tasks
        self._scopes: dict[int, trio.CancelScope] = {}
        self._started_before: set[int] = set()
        self.changed = Signal()  # Fires when a broker has started, is stopping or has stopped.

    async def start(self, node_ids: Iterable[int]) -> list[Broker]:
        wanted = sorted(node_ids)
        if isinstance(self.backend, EmbeddedBackend) and not self.running:
            self.backend.expect_brokers(len(wanted))

        async def start_one(node_id: int) -> None:
            if len(self.resources) > 1:
                set_logging_broker_id(node_id)
            await self._tasks.start(self._run, node_id)

        async with trio.open_nursery() as starting:  # None is ready until all have registered.
            for node_id in wanted:
                starting.start_soon(start_one, node_id)
        started = [self.running[node_id] for node_id in wanted]
        if len(wanted) == len(self.resources) > 1:
            with trio.move_on_after(_RECOVERY_TIMEOUT_S):
                await _await_recovery(list(self.running.values()))
        return started

    async def stop(self, node_ids: Iterable[int]) -> None:
        """Stop brokers cleanly, but without a controlled shutdown."""
        wanted = list(node_ids)
        for node_id in wanted:
            self._scopes[node_id].cancel()
            self.running.pop(node_id)
        self.changed.fire()
        await wait(Condition(lambda: self._scopes.keys().isdisjoint(wanted), [self.changed]))

    async def _run(self, node_id: int, task_status: trio.TaskStatus[None]) -> None:
        scope = self._scopes[node_id] = trio.CancelScope()
        try:
            with scope, ExitStack() as cleanup:
                if node_id in self._started_before:
                    resources = await reacquire_resources(
                        self._host, self.resources[node_id], cleanup
                    )
                else:
                    resources = self.resources[node_id]
                self._started_before.add(node_id)
                async with trio.open_nursery() as broker_tasks:
                    arguments = self._host, resources, self.backend, self._hooks
                    self.running[node_id] = await broker_tasks.start(run_broker, *arguments)
                    self.changed.fire()
                    task_status.started()
        except* BrokerFailure as failures:
            if node_id not in self.running or len(self.running) == 1:
                raise
            logger.error("Stopped; the other brokers keep running: %s", first_cause(failures))
        finally:
            self.running.pop(node_id, None)
            del self._scopes[node_id]
            self.changed.fire()


async def _await_recovery(brokers: Sequence[Broker]) -> None:
    """Wait for full ISRs: after a crash, a leader's records are visible only once replicated."""
    caches = [broker.services.metadata for broker in brokers]

    def is_fully_replicated(state: PartitionState) -> bool:
        return state.leader != NO_LEADER and {*state.isr, *state.adding} == {*state.replicas}

    await wait(
        Condition(
            lambda: all(
                is_fully_replicated(state)
                for metadata in caches
                for state in metadata.image.partitions()
            ),
            [metadata.changed for metadata in caches],
        )
    )
    for broker in brokers:
        for replica in broker.services.replicas:
            await wait(_high_watermark_is_current(replica))


def _high_watermark_is_current(replica: Partition) -> Condition:
    return Condition(
        lambda: replica.leader_state is None or replica.is_high_watermark_current, [replica.changed]
    )
