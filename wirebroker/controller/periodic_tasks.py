"""The active controller's background tasks: fencing, recovery and leader rebalancing."""

import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from wirebroker.config.views import LeadershipSettings
from wirebroker.controller import broker_registration, elections
from wirebroker.controller.backends.backend import BackendSession, StoreFailed
from wirebroker.controller.controller import Controller
from wirebroker.controller.unclean_recovery import elect_longest_logs
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger("wirebroker.controller")

_INITIAL_BACKOFF_MS, _MAX_BACKOFF_MS = 10, 1000


class PeriodicTasks:
    def __init__(self, controller: Controller, peers: Peers, settings: LeadershipSettings) -> None:
        self._controller = controller
        self._peers = peers
        self._settings = settings

    async def run(self, session: BackendSession) -> None:
        # Even if no broker has come or gone: the previous controller may have been interrupted.
        try:
            await self._reconcile(session)
        except ApiError as error:
            if error.code == ErrorCode.KAFKA_STORAGE_ERROR:
                raise StoreFailed(error.message) from None
            return
        async with trio.open_nursery() as tasks:
            tasks.start_soon(self._watch_brokers, session)
            elect = partial(elect_longest_logs, self._controller, self._peers)
            tasks.start_soon(self._repair_on_change, elect)
            tasks.start_soon(self._repair_on_change, self._relocate_replicas)
            if self._settings.auto_leader_rebalance_enable:
                tasks.start_soon(self._rebalance_leaders)

    async def _watch_brokers(self, session: BackendSession) -> None:
        controller = self._controller
        is_out_of_date = Condition(
            lambda: not broker_registration.is_reconciled(controller.image, session.live_brokers),
            [session.changed],
        )
        while True:
            await wait(is_out_of_date)
            try:
                await self._reconcile(session)
            except ApiError as error:
                logger.warning("Cannot update the broker registrations. %s", error.message)
                await trio.sleep(_MAX_BACKOFF_MS / 1000)

    async def _reconcile(self, session: BackendSession) -> None:
        before = self._controller.image.nodes
        if len(before) > 1:
            for node in before.values():
                if not (node.is_fenced or node.id in session.live_brokers):
                    logger.info("Broker %d has no session, and is being fenced", node.id)
        await self._controller.decide(
            lambda delta: broker_registration.reconcile(delta, session.live_brokers)
        )

    async def _repair_on_change(self, repair: Callable[[], Awaitable[None]]) -> None:
        """Run `repair` after each metadata change, and retry with backoff if it fails.

        For work that a broker's return makes possible, and that takes more than one decision.
        """
        controller, backoff_ms = self._controller, _INITIAL_BACKOFF_MS
        while True:
            image = controller.image
            try:
                if len(image.nodes) > 1:
                    await repair()
            except ApiError:
                await trio.sleep(backoff_ms / 1000)
                backoff_ms = min(2 * backoff_ms, _MAX_BACKOFF_MS)
            else:
                backoff_ms = _INITIAL_BACKOFF_MS
                await controller.await_version_after(image.version)
                await trio.sleep(backoff_ms / 1000)  # One pass covers a burst of changes.

    async def _relocate_replicas(self) -> None:
        if broker_registration.has_replicas_to_relocate(self._controller.image):
            await self._controller.decide(broker_registration.relocate_lost_replicas)

    async def _rebalance_leaders(self) -> None:
        while True:
            await trio.sleep(self._settings.leader_imbalance_check_interval_seconds)
            with suppress(ApiError):
                await self._controller.decide(elections.restore_preferred_leaders)
