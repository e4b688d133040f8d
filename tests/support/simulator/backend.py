"""A `Registry` with ZooKeeper's habits: it is far away, and what a broker sees of it is old."""

import math
from contextlib import asynccontextmanager

import trio

from tests.support.simulator.host import running_host
from tests.support.simulator.network import REGISTRY
from wirebroker.controller.backends.backend import (
    ControllerFenced,
    RegistrationRefused,
    SessionState,
)
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.metadata.image import ClusterIdentity, DynamicConfig, MetadataImage, TopicAdded

CLUSTER_ID = "simulated-cluster-0000"


class FakeRegistry:
    def __init__(self, network, tasks, session_timeout_s):
        self.image = MetadataImage().apply([ClusterIdentity(CLUSTER_ID)], 1)
        self.sessions = {}  # The live ones, by broker id.
        self.controller_id = None
        self.controller_epoch = 0
        self.changed = Signal()
        self.committed = Signal()
        self.session_timeout_s = session_timeout_s
        self.network = network
        self.is_up = True
        self.stale = set()  # The brokers that hear no news.
        self._tasks = tasks
        self.last_epoch = 0
        self._spoilers = []
        self._is_holding = lambda changes: False
        self._released = Signal()
        network.changed.connect(self.changed.fire)

    def expire(self, node_id):
        """Ends that broker's session now. It finds out when it next hears from the registry."""
        if session := self.sessions.get(node_id):
            self.end(session)

    def freeze_view(self, node_id):
        """Until `heal` it hears of no change, not even its own expiry, and feels connected."""
        self.stale.add(node_id)

    def go_down(self):
        """Until `heal` every session is suspended, and none expires."""
        self.is_up = False
        self.changed.fire()

    def spoil_commit(self, kept=1.0, where=lambda changes: True):
        """Of the next such commit only that share is kept, and its reply is lost."""
        self._spoilers.append((where, kept))

    def hold_commits(self, where=lambda changes: True):
        """Such commits stay on their way until `release_commits` or `heal`."""
        self._is_holding = where

    def release_commits(self):
        self._is_holding = lambda changes: False
        self._released.fire()

    def heal(self):
        self.is_up = True
        self.stale.clear()
        self._spoilers.clear()
        self.release_commits()
        self.changed.fire()

    def seen_from(self, host):
        return _Connection(self, host)

    def can_hear(self, host):
        is_running = host.is_alive and not host.is_paused
        return self.is_up and is_running and self.network.can_reach(host.party, REGISTRY)

    def admit(self, host, member):
        self.last_epoch += 1
        member = member._replace(node=member.node._replace(epoch=self.last_epoch))
        session = self.sessions[host.party] = _Session(self, host, member)
        session.refresh()
        self._tasks.start_soon(session.keep_in_touch)
        self.changed.fire()
        return session

    def end(self, session):
        if session.is_live:
            del self.sessions[session.host.party]
            if self.controller_id == session.host.party:
                self.controller_id = None
            self.changed.fire()

    async def write(self, term, image, changes):
        host = term.session.host
        is_free = Condition(
            lambda: not (host.is_alive and self._is_holding(changes)),
            [self._released, self.changed],
        )
        await wait(is_free)
        host.check_alive()
        if term.epoch != self.controller_epoch or not term.session.is_live:
            raise ControllerFenced("The controller's epoch has passed.")
        spoiler = next((each for each in self._spoilers if each[0](changes)), None)
        if spoiler:
            self._spoilers.remove(spoiler)
            image = self.image.apply(_first_part(changes, spoiler[1]), image.version)
        self.image = image
        self.committed.fire()
        if spoiler:
            raise ControllerFenced("The connection was lost in the middle of a commit.")


def _first_part(changes, share):
    """A topic is never stored without a partition."""
    count = round(share * len(changes))
    while 0 < count < len(changes) and isinstance(changes[count - 1], TopicAdded | DynamicConfig):
        count += 1
    return changes[:count]


class _Connection:
    cluster_id = CLUSTER_ID

    def __init__(self, registry, host):
        self._registry = registry
        self._host = host

    async def _reach(self):
        registry = self._registry
        await trio.sleep(registry.network.latency_s(self._host.party, REGISTRY))
        await wait(Condition(lambda: registry.can_hear(self._host), [registry.changed]))

    async def read_image(self):
        await self._reach()
        return self._registry.image

    @asynccontextmanager
    async def register(self, member):
        registry, node_id = self._registry, member.node.id
        await self._reach()
        while node_id in registry.sessions:
            earlier = registry.sessions[node_id]
            if not earlier.has_left:
                raise RegistrationRefused(f"broker {node_id} is running already")
            await wait(Condition(lambda s=earlier: not s.is_live, [registry.changed]))
            await self._reach()
        session = registry.admit(self._host, member)
        try:
            yield session
        finally:
            session.has_left = True
            session.changed.fire()  # As the real connection does, for a commit that is under way.
            if registry.can_hear(self._host):
                registry.end(session)
            registry.changed.fire()


class _Session:
    def __init__(self, registry, host, member):
        self.epoch = member.node.epoch
        self.state = SessionState.CONNECTED
        self.live_brokers = {}
        self.controller_id = None
        self.changed = Signal()
        self.host = host
        self.member = member
        self.has_left = False
        self._registry = registry

    @property
    def is_live(self):
        return self._registry.sessions.get(self.host.party) is self

    def _is_heard(self):
        return not self.has_left and self._registry.can_hear(self.host)

    def _truth(self):
        registry = self._registry
        return {n: each.member for n, each in registry.sessions.items()}, registry.controller_id

    def refresh(self):
        self.live_brokers, self.controller_id = self._truth()
        self._stand(SessionState.CONNECTED)

    def _stand(self, standing):
        self.state = standing
        if self.host.is_alive and not self.has_left:
            self.changed.fire()

    def _has_news(self):
        is_current = self.is_live and (self.live_brokers, self.controller_id) == self._truth()
        is_connected = self.state is SessionState.CONNECTED
        return not is_connected or not (is_current or self.host.party in self._registry.stale)

    async def _until(self, is_met, timeout_s=math.inf):
        await wait(Condition(is_met, [self._registry.changed]), timeout_s * 1000)
        return is_met()

    async def _travel(self):
        await trio.sleep(self._registry.network.latency_s(self.host.party, REGISTRY))

    async def keep_in_touch(self):
        running_host.set(None)  # This is the server's side too, which no pause stops.
        while self.is_live or not self.has_left:
            await self._until(lambda: not self._is_heard() or self._has_news())
            await self._travel()
            if not self._is_heard():
                await self._sit_out_silence()
            elif not self.is_live:
                self._stand(SessionState.EXPIRED)
                return
            else:
                self.refresh()

    async def _sit_out_silence(self):
        """A client gives up on a server after two thirds of the time-out, and the server later."""
        registry, third_s = self._registry, self._registry.session_timeout_s / 3

        def is_over():
            return self._is_heard() or not registry.is_up

        await self._until(is_over, 2 * third_s)
        if not self._is_heard():
            if not self.host.is_paused:
                self._stand(SessionState.SUSPENDED)
            if not await self._until(is_over, third_s):
                registry.end(self)
            await self._until(lambda: self._is_heard() or (self.has_left and registry.is_up))

    async def one_way(self):
        """Whether a request, or its reply, gets through before the session is in doubt."""
        await self._travel()

        def is_in_doubt():
            return (
                self.state is not SessionState.CONNECTED or self.has_left or not self.host.is_alive
            )

        signals = [self._registry.changed, self.changed]
        await wait(Condition(lambda: self._is_heard() or is_in_doubt(), signals))
        self.host.check_alive()
        return not is_in_doubt()

    async def try_become_controller(self):
        registry, node_id = self._registry, self.host.party
        if not (await self.one_way() and self.is_live):
            return None
        if registry.controller_id not in (None, node_id):
            return None
        registry.controller_id = node_id
        registry.controller_epoch += 1
        term = _Term(registry, self, registry.controller_epoch)
        registry.changed.fire()
        if not (await self.one_way() and self.is_live):
            return None
        self.refresh()
        return term


class _Term:
    def __init__(self, registry, session, epoch):
        self.session = session
        self.epoch = epoch
        self._registry = registry

    async def _one_way(self):
        if not await self.session.one_way():
            raise ControllerFenced("The connection to the registry was lost.")

    async def load(self):
        await self._one_way()
        if self.epoch != self._registry.controller_epoch:
            raise ControllerFenced("The controller's epoch has passed.")
        return MetadataImage().apply(self._registry.image.snapshot(), self.epoch << 32)

    async def commit(self, image, changes):
        await self._one_way()
        await self._registry.write(self, image, changes)
        await self._one_way()
