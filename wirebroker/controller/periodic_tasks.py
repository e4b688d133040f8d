"""What the controller does unasked, for as long as it is in office."""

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

_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 10, 1000


class PeriodicTasks:
    def __init__(self, controller: Controller, peers: Peers, settings: LeadershipSettings) -> None:
        self._controller = controller
        self._peers = peers
        self._settings = settings

    async def carry_out(self, session: BackendSession) -> None:
        # Also where no broker has come or gone: the last controller may have stopped half way.
        try:
            await self._reconcile(session)
        except ApiError as error:
            if error.code == ErrorCode.KAFKA_STORAGE_ERROR:
                raise StoreFailed(error.message) from None
            return
        async with trio.open_nursery() as duties:
            duties.start_soon(self._follow_members, session)
            elect = partial(elect_longest_logs, self._controller, self._peers)
            duties.start_soon(self._keep_mending, elect)
            duties.start_soon(self._keep_mending, self._rehome)
            if self._settings.auto_leader_rebalance_enable:
                duties.start_soon(self._rebalance_leaders)

    async def _follow_members(self, session: BackendSession) -> None:
        controller = self._controller
        has_news = Condition(
            lambda: not broker_registration.is_reconciled(controller.image, session.members),
            [session.changed],
        )
        while True:
            await wait(has_news)
            try:
                await self._reconcile(session)
            except ApiError as error:
                logger.warning("Cannot record who is in the cluster. %s", error.message)
                await trio.sleep(_LONGEST_PAUSE_MS / 1000)

    async def _reconcile(self, session: BackendSession) -> None:
        before = self._controller.image.nodes
        if len(before) > 1:
            for node in before.values():
                if not (node.is_fenced or node.id in session.members):
                    logger.info("Broker %d has gone", node.id)
        await self._controller.decide(
            lambda draft: broker_registration.reconcile(draft, session.members)
        )

    async def _keep_mending(self, mend: Callable[[], Awaitable[None]]) -> None:
        """What a broker's return makes possible, and takes more than one decision."""
        controller, pause_ms = self._controller, _FIRST_PAUSE_MS
        while True:
            image = controller.image
            try:
                if len(image.nodes) > 1:
                    await mend()
            except ApiError:
                await trio.sleep(pause_ms / 1000)
                pause_ms = min(2 * pause_ms, _LONGEST_PAUSE_MS)
            else:
                pause_ms = _FIRST_PAUSE_MS
                await controller.await_version_after(image.version)
                await trio.sleep(pause_ms / 1000)  # One look serves a burst of changes.

    async def _rehome(self) -> None:
        if broker_registration.has_replicas_to_rehome(self._controller.image):
            await self._controller.decide(broker_registration.rehome_lost_replicas)

    async def _rebalance_leaders(self) -> None:
        while True:
            await trio.sleep(self._settings.leader_imbalance_check_interval_seconds)
            with suppress(ApiError):
                await self._controller.decide(elections.restore_preferred_leaders)
