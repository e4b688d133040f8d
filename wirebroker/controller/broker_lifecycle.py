"""The broker lifecycle: register, run for controller, and register again if the session expires."""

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
from wirebroker.host.waits import cancel_when, wait
from wirebroker.peers.peers import Peer

logger = logging.getLogger("wirebroker.controller")

_ELECTION_BACKOFF_MS = 100
_REMEMBERED_EPOCHS = 100


class BrokerLifecycle:
    """Kafka's BrokerLifecycleManager, with a backend session in place of periodic heartbeats.

    Between sessions it reports the state of the last one, so that clients are still served.
    """

    def __init__(
        self, node_id: int, backend: MetadataBackend, intact_epochs: Sequence[int]
    ) -> None:
        self.node_id = node_id
        self.cluster_id = backend.cluster_id
        self.changed = Signal()
        self.own_epochs: list[int] = []  # The broker epochs of this process.
        self._backend = backend
        self._inherited_epochs = intact_epochs
        self._session: BackendSession | None = None

    @property
    def controller_id(self) -> int | None:
        return self._session.controller_id if self._session else None

    @property
    def is_connected(self) -> bool:
        return self._session is not None and self._session.state is SessionState.CONNECTED

    def find_peer(self, node_id: int) -> Peer | None:
        broker = self._session.live_brokers.get(node_id) if self._session else None
        return broker and Peer(broker.peer_endpoint, broker.node.epoch)

    async def run(
        self,
        describe: Callable[[], LiveBroker],
        controller: Controller,
        tasks: PeriodicTasks,
    ) -> None:
        while True:
            intact = (*self._inherited_epochs, *self.own_epochs)[-_REMEMBERED_EPOCHS:]
            async with self._backend.register(describe()._replace(intact_epochs=intact)) as session:
                self._session = session
                self.own_epochs.append(session.epoch)
                session.changed.connect(self.changed.fire)
                self.changed.fire()
                await self._run_for_controller(session, controller, tasks)
            logger.warning("Broker %d lost its session, and is registering again", self.node_id)

    async def _run_for_controller(
        self, session: BackendSession, controller: Controller, tasks: PeriodicTasks
    ) -> None:
        def may_run() -> bool:
            is_available = session.controller_id in (None, self.node_id)
            return is_available and session.state is SessionState.CONNECTED

        def has_expired() -> bool:
            return session.state is SessionState.EXPIRED

        while True:
            await wait(Condition(lambda: may_run() or has_expired(), [session.changed]))
            if has_expired():
                return
            if store := await session.try_become_controller():
                await self._serve_as_controller(session, store, controller, tasks)
            await trio.sleep(_ELECTION_BACKOFF_MS / 1000)

    async def _serve_as_controller(
        self,
        session: BackendSession,
        store: MetadataStore,
        controller: Controller,
        tasks: PeriodicTasks,
    ) -> None:
        # While disconnected, this controller may have been replaced without knowing.
        may_be_replaced = Condition(
            lambda: (
                session.state is not SessionState.CONNECTED or session.controller_id != self.node_id
            ),
            [session.changed],
        )
        try:
            with suppress(ControllerFenced), cancel_when(may_be_replaced):
                await controller.activate(store)
                if len(controller.image.nodes.keys() | session.live_brokers.keys()) > 1:
                    logger.info("Broker %d is the controller", self.node_id)
                with cancel_when(Condition(lambda: not controller.is_active, [controller.changed])):
                    await tasks.run(session)
        finally:
            controller.resign()
        if controller.failure:
            raise controller.failure
