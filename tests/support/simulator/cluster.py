"""Brokers, each a process on a machine of its own, and what can befall them."""

from contextlib import ExitStack, contextmanager
from random import Random

import trio

from tests.support.fake_disk import Crash, FakeDisk, Fault
from tests.support.simulator.backend import FakeRegistry
from tests.support.simulator.client import Client
from tests.support.simulator.host import FakeHost, running_host
from tests.support.simulator.network import PORT, REGISTRY, Network, address_of
from tests.support.simulator.pausing import Pause
from wirebroker.config.settings import Settings
from wirebroker.host.signal import Signal
from wirebroker.server.broker import run_broker
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.server.resources import acquire_resources

LOG_DIR = "/data"
# Kafka's are too slow for a short run, or need more partitions than it can afford.
DEFAULTS = {
    "zookeeper.connect": "registry:2181",
    "zookeeper.session.timeout.ms": 3000,
    "log.dirs": LOG_DIR,
    "replica.lag.time.max.ms": 2000,
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.min.session.timeout.ms": 100,
}
_POLL_S = 0.01


class _Process:
    def __init__(self):
        self.broker = None  # Until it is ready.
        self.scope = trio.CancelScope()
        self.ended = trio.Event()


class Cluster:
    def __init__(self, seed, brokers, settings, tasks):
        """`settings` are for every broker. A value may be a function of the broker's id."""
        self.random = Random(seed)
        self.ids = list(range(1, brokers + 1))
        self.settings = DEFAULTS | settings  # Read at each start.
        self.client_pace = 1  # Workloads pause for this many times as long.
        self.journal = []  # The time, who, and what.
        self.failures = []  # A broker's id, and the `BrokerFailure` that stopped it.
        self.became_ready = Signal()  # Some broker.
        self.tasks = tasks  # Cancelled when the story ends.
        self.network = Network(Random(self.random.getrandbits(64)))
        timeout_s = int(self.settings["zookeeper.session.timeout.ms"]) / 1000
        self.registry = FakeRegistry(self.network, tasks, timeout_s)
        self.hosts = {each: self._new_host(each) for each in self.ids}
        self._processes = {}
        self._clients = {}
        tasks.start_soon(self.network.run)

    def _new_host(self, party):
        return FakeHost(party, self.network, self.random.getrandbits(64))

    def client(self, name="client"):
        """Its name is its party on the network."""
        if name not in self._clients:
            self._clients[name] = Client(self, self._new_host(name))
        return self._clients[name]

    def note(self, text, who="test"):
        self.journal.append((trio.current_time(), who, text))

    def launch(self, node_id):
        """Starts it without waiting, since it may not be able to join."""
        assert not self.is_running(node_id), f"broker {node_id} is running already"
        self.note(f"starts broker {node_id}")
        self.hosts[node_id].boot()
        process = self._processes[node_id] = _Process()
        self.tasks.start_soon(self._run, node_id, process)

    async def start(self, *node_ids):
        """Returns once they serve. After a crash, that takes until the old session has expired."""
        for node_id in node_ids:
            self.launch(node_id)
        await self.until(lambda: all(map(self.is_ready, node_ids)))

    async def stop(self, node_id, *, hand_over=True):
        """A clean stop, after a controlled shutdown unless told."""
        self.note(f"stops broker {node_id}")
        process = self._processes[node_id]
        if hand_over and process.broker:
            await self._hand_over(node_id, process)
        process.scope.cancel()
        await process.ended.wait()

    async def crash(self, node_id):
        """As kill -9: the page cache survives, and the kernel closes the sockets."""
        await self._kill(node_id, Fault.KILL)

    async def cut_power(self, node_id):
        """Unsynced pages may be lost, and other parties hear only silence."""
        await self._kill(node_id, Fault.POWER_CUT)

    @contextmanager
    def paused(self, node_id):
        """As between SIGSTOP and SIGCONT: its sockets stay open, and its session may expire."""
        self.note(f"pauses broker {node_id}")
        try:
            with Pause(self.hosts[node_id]):
                self.registry.changed.fire()
                yield
        finally:
            self.note(f"resumes broker {node_id}")
            self.registry.changed.fire()

    def wipe(self, node_id):
        assert not self.is_running(node_id), f"broker {node_id} is still running"
        self.note(f"wipes the disk of broker {node_id}")
        self.hosts[node_id].disk = FakeDisk(self.random.getrandbits(64))

    def isolate(self, node_id, *, from_registry=True, from_clients=False):
        """Cuts it off from the other brokers, and from the others as told."""
        self.note(f"isolates broker {node_id} ({from_registry=}, {from_clients=})")
        others = [each for each in self.ids if each != node_id]
        for other in [*others, *[REGISTRY] * from_registry, *list(self._clients) * from_clients]:
            self.network.cut(node_id, other)

    def heal(self):
        """Ends every fault of the network and the registry. It starts no broker."""
        self.note("heals the network and the registry")
        self.network.heal()
        self.registry.heal()

    async def until(self, is_met, within_s=120):
        deadline = trio.current_time() + within_s
        while not is_met():
            assert trio.current_time() < deadline, f"still not so after {within_s} s"
            await trio.sleep(_POLL_S)

    def is_running(self, node_id):
        return node_id in self._processes

    def is_ready(self, node_id):
        process = self._processes.get(node_id)
        return bool(process and process.broker and self.hosts[node_id].is_alive)

    def parts(self, node_id):
        return self._processes[node_id].broker.services

    def replica(self, node_id, topic, partition=0):
        """None unless that broker is serving, and holds it."""
        if not self.is_ready(node_id):
            return None
        return self.parts(node_id).replicas.get(topic, partition)

    def state(self, topic, partition=0):
        """As stored in the registry, which brokers may not have heard yet."""
        return self.registry.image.partition(topic, partition)

    @property
    def controller_id(self):
        """The broker that holds the seat, once it is at work."""
        seated = self.registry.controller_id
        is_at_work = self.is_ready(seated) and self.parts(seated).controller.is_active
        return seated if is_at_work else None

    def end(self):
        for node_id in list(self._processes):
            self._freeze(node_id, Fault.KILL)
        self.tasks.cancel_scope.cancel()

    async def _kill(self, node_id, fault):
        self.note(f"{fault.name} of broker {node_id}")
        process = self._processes[node_id]
        self._freeze(node_id, fault)
        await process.ended.wait()

    def _freeze(self, node_id, fault):
        """Cancelling is a clean stop, so first the process must be unable to do anything."""
        host = self.hosts[node_id]
        if host.is_alive:
            host.disk.fault = fault
        self.network.end_process(node_id, silently=host.disk.fault is Fault.POWER_CUT)
        self._processes[node_id].scope.cancel()

    async def _hand_over(self, node_id, process):
        async def watch(scope):
            await process.ended.wait()
            scope.cancel()

        try:
            async with trio.open_nursery() as watching:
                watching.start_soon(watch, watching.cancel_scope)
                await process.broker.controlled_shutdown()
                watching.cancel_scope.cancel()
        except* Crash:
            self.note(f"broker {node_id} died while handing over")

    def _settings_of(self, node_id):
        own = {"broker.id": node_id, "listeners": f"PLAINTEXT://{address_of(node_id)}:{PORT}"}
        given = (own | self.settings).items()
        return Settings({k: str(v(node_id) if callable(v) else v) for k, v in given})

    async def _run(self, node_id, process):
        host = self.hosts[node_id]
        running_host.set(host)
        try:
            with process.scope, ExitStack() as cleanup:
                (premises,) = await acquire_resources(host, [self._settings_of(node_id)], cleanup)
                registry = self.registry.seen_from(host)
                async with trio.open_nursery() as tasks:
                    process.broker = await tasks.start(run_broker, host, premises, registry)
                    self.became_ready.fire()
        except* Crash:
            pass
        except* BrokerFailure as failures:
            self.failures.append((node_id, first_cause(failures)))
        finally:
            self._freeze(node_id, Fault.KILL)
            del self._processes[node_id]
            process.ended.set()
