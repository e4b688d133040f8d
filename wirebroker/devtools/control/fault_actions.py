"""What a fault's `action` does to the cluster, aimed at the request that triggers it."""

import logging
from collections.abc import Sequence
from typing import Any, NamedTuple

import trio

from wirebroker.api.request_context import RequestContext
from wirebroker.client.client import Client
from wirebroker.coordinator.routing import coordinator_for
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.coordinators import BY_A_FAULT
from wirebroker.devtools.control.error_injection import resources_of
from wirebroker.devtools.control.faults import Fault
from wirebroker.devtools.control.leaders import move_leader
from wirebroker.devtools.control.request_resources import RequestResource
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import ApiRequest
from wirebroker.protocol.topics import OFFSETS_TOPIC, TRANSACTIONS_TOPIC

logger = logging.getLogger("wirebroker.faults")


class _Target(NamedTuple):
    broker: int
    client_id: str
    resources: Sequence[RequestResource]
    member_id: str | None
    transactional_id: str | None


class FaultActions:
    def __init__(self, brokers: BrokerControl, client: Client, tasks: trio.Nursery) -> None:
        self.has_acted = False
        self._brokers = brokers
        self._client = client
        self._tasks = tasks
        self._lock = trio.StrictFIFOLock()

    async def run(self, context: RequestContext, request: ApiRequest[Any], fault: Fault) -> None:
        """In a task of its own, since a restart cancels the request's."""
        resources = [each for each in resources_of(context, request) if fault.covers(each)]
        ids = (getattr(request, name, None) or None for name in ("member_id", "transactional_id"))
        target = _Target(context.broker.metadata.node_id, context.client_id, resources, *ids)
        is_done, self.has_acted = trio.Event(), True

        async def act() -> None:
            try:
                async with self._lock:
                    await self._act(fault, target)
            except ApiError as error:  # The group is empty, say, or a broker has been stopped.
                logger.info("Fault %d could not %s: %s", fault.id, fault.action, error.message)
            is_done.set()

        self._tasks.start_soon(act)
        await context.caller.flush()
        await is_done.wait()

    async def wait_until_idle(self) -> None:
        """For a test's own calls, which must not meet the middle of a restart."""
        async with self._lock:
            pass

    async def _act(self, fault: Fault, target: _Target) -> None:
        brokers = self._brokers
        match fault.action:
            case "move-leader":
                for _, topic, partition in target.resources[:1]:
                    if topic is not None:
                        await move_leader(brokers, topic, partition or 0)
            case "move-coordinator":
                keys = [(TRANSACTIONS_TOPIC, target.transactional_id)]
                if target.transactional_id is None or any(r.group for r in target.resources):
                    keys = [(OFFSETS_TOPIC, group) for group, _ in await self._members(target)]
                for topic, key in keys[:1]:
                    state = coordinator_for(brokers.image, topic, key or "")
                    await move_leader(brokers, topic, state.partition)
            case "rolling-restart":
                running = [each.id for each in brokers.statuses() if each.state == "running"]
                for node_id in sorted(running, key=lambda each: each != target.broker):
                    await brokers.stop(node_id, hand_over=len(running) > 1)
                    await brokers.start(node_id)
            case "rebalance":
                for group, _ in await self._members(target):
                    await coordinators.rebalance(brokers, group, BY_A_FAULT)
            case "evict-member":
                for group, member_id in await self._members(target):
                    await coordinators.evict(brokers, group, member_id, BY_A_FAULT)

    async def _members(self, target: _Target) -> list[tuple[str, str]]:
        """One of each group: the request's, else those of its client id, else every group."""
        named = [each.group for each in target.resources if each.group is not None]
        groups = await self._client.groups(named[:1] or None)
        own, others = list[tuple[str, str]](), list[tuple[str, str]]()
        for group in (each for each in groups if each.members):
            member = max(
                group.members,
                key=lambda m: (m.id == target.member_id, m.client_id == target.client_id),
            )
            (own if member.client_id == target.client_id else others).append((group.id, member.id))
        return own or others
