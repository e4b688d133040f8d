"""A broker's place in the registry: it joins, stands for controller, and joins again if dropped."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from wirebroker.controller.backends.backend import (
    BackendSession,
    ControllerFenced,
    LiveBroker,
    MetadataBackend,
    MetadataStore,
    SessionState,
)
from wirebroker.controller.controller import Controller
from wirebroker.controller.periodic_tasks import PeriodicTasks
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import unless, wait
from wirebroker.peers.peers import Peer

logger = logging.getLogger("wirebroker.controller")

_PAUSE_AFTER_CAMPAIGN_MS = 100
_REMEMBERED_EPOCHS = 100


class BrokerLifecycle:
    """Between two sessions it goes on showing the last, so that data keeps flowing."""

    def __init__(
        self, node_id: int, registry: MetadataBackend, intact_epochs: Sequence[int]
    ) -> None:
        self.node_id = node_id
        self.cluster_id = registry.cluster_id
        self.changed = Signal()
        self.own_epochs: list[int] = []  # Those that this process has had.
        self._registry = registry
        self._inherited_epochs = intact_epochs
        self._session: BackendSession | None = None

    @property
    def controller_id(self) -> int | None:
        return self._session.controller_id if self._session else None

    @property
    def is_in_touch(self) -> bool:
        return self._session is not None and self._session.standing is SessionState.CONNECTED

    def find(self, node_id: int) -> Peer | None:
        member = self._session.members.get(node_id) if self._session else None
        return member and Peer(member.peer_endpoint, member.node.epoch)

    async def keep(
        self,
        describe: Callable[[], LiveBroker],
        controller: Controller,
        duties: PeriodicTasks,
    ) -> None:
        while True:
            intact = (*self._inherited_epochs, *self.own_epochs)[-_REMEMBERED_EPOCHS:]
            async with self._registry.join(describe()._replace(intact_epochs=intact)) as session:
                self._session = session
                self.own_epochs.append(session.epoch)
                session.changed.connect(self.changed.fire)
                self.changed.fire()
                await self._stand_for_controller(session, controller, duties)
            logger.warning("Broker %d has lost its session, and registers again", self.node_id)

    async def _stand_for_controller(
        self, session: BackendSession, controller: Controller, duties: PeriodicTasks
    ) -> None:
        def may_stand() -> bool:
            is_free = session.controller_id in (None, self.node_id)
            return is_free and session.standing is SessionState.CONNECTED

        def has_expired() -> bool:
            return session.standing is SessionState.EXPIRED

        while True:
            await wait(Condition(lambda: may_stand() or has_expired(), [session.changed]))
            if has_expired():
                return
            if store := await session.campaign():
                await self._serve_term(session, store, controller, duties)
            await trio.sleep(_PAUSE_AFTER_CAMPAIGN_MS / 1000)

    async def _serve_term(
        self,
        session: BackendSession,
        store: MetadataStore,
        controller: Controller,
        duties: PeriodicTasks,
    ) -> None:
        # Out of touch, it may have been replaced without knowing.
        is_in_doubt = Condition(
            lambda: (
                session.standing is not SessionState.CONNECTED
                or session.controller_id != self.node_id
            ),
            [session.changed],
        )
        try:
            with suppress(ControllerFenced), unless(is_in_doubt):
                await controller.take_over(store)
                if len(controller.image.nodes.keys() | session.members.keys()) > 1:
                    logger.info("Broker %d is the controller", self.node_id)
                with unless(Condition(lambda: not controller.is_active, [controller.changed])):
                    await duties.carry_out(session)
        finally:
            controller.resign()
        if controller.failure:
            raise controller.failure
