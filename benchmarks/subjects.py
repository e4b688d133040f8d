"""What is measured: either broker, alone or as three processes, or the floor."""

import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from benchmarks.usage import cpu_seconds
from benchmarks.wire import Topic, Wire
from compat_tests.harness.brokers import ApacheKafka, BrokerProcess, Wirebroker
from compat_tests.harness.clusters import KafkaCluster
from compat_tests.harness.toolchains import QUICK_JVM
from compat_tests.harness.zookeeper import ProcessCluster, ZooKeeper
from wirebroker.protocol.errors import raise_for_code
from wirebroker.protocol.messages import alter_client_quotas, create_acls
from wirebroker.security.acls import PatternType, PermissionType
from wirebroker.security.resources import AclOperation, ResourceType

WIREBROKER, KAFKA, FLOOR = "wirebroker", "kafka", "floor"
# Those of Kafka's own start script.
_KAFKAS_JVM = ["-Xms1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20"]
_SETTINGS = {
    "log.cleaner.backoff.ms": 200,
    "log.segment.delete.delay.ms": 0,  # Or Kafka would delete one load's files during another.
    "socket.listen.backlog.size": 4096,
}
_AUTHORIZER = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": True,
}
_QUOTAS = "producer_byte_rate", "consumer_byte_rate", "request_percentage"

Figures = Mapping[str, float]


def at_full_speed(java_command: Sequence[str], options: Sequence[str] = ()) -> list[str]:
    """Without the options by which the tests trade a JVM's speed for a quick start."""
    java, *rest = (each for each in java_command if each not in QUICK_JVM)
    return [java, *options, *rest]


class Flagged(Wirebroker):
    flags: tuple[str, ...] = ()

    def _prepare(self) -> list[str]:
        return [*super()._prepare(), *self.flags]


class Intercepting(Flagged):
    """With the request interceptor, the request log and the findings on, as in `Cluster`."""

    flags = ("--http-port", "0")


class InterceptingCluster(ProcessCluster):
    node_kind = Intercepting


class ProductionKafka(ApacheKafka):
    def _prepare(self) -> list[str]:
        return at_full_speed(super()._prepare(), _KAFKAS_JVM)


class ProductionKafkaCluster(KafkaCluster):
    node_kind = ProductionKafka


class Cost(NamedTuple):
    cpu_s: float
    wall_s: float


class Subject:
    def __init__(self, name: str, host: str, port: int, pids: Sequence[int], log_dir: Path) -> None:
        self.name = name
        self.host, self.port = host, port
        self.pids = pids
        self.log_dir = log_dir
        self._numbers = count()

    def connect(self) -> Wire:
        return Wire(self.host, self.port)

    def new_name(self) -> str:
        return f"load-{next(self._numbers)}"

    @contextmanager
    def topic(
        self, partitions: int = 1, configs: Mapping[str, object] | None = None
    ) -> Iterator[tuple[Wire, Topic]]:
        """A connection, and a topic that lasts as long as it."""
        name = self.new_name()
        with self.connect() as wire:
            if self.name == FLOOR:
                yield wire, Topic(name)
                return
            topic = wire.create_topic(name, partitions, configs)
            wire.ends(name, range(partitions))
            yield wire, topic
            wire.delete_topic(name)

    def clock(self) -> Cost:
        return Cost(sum(map(cpu_seconds, self.pids)), time.perf_counter())

    def cost_since(self, start: Cost) -> Cost:
        now = self.clock()
        return Cost(now.cpu_s - start.cpu_s, now.wall_s - start.wall_s)

    def settle(self) -> None:
        """Until what a load has left it to do, such as deleting or compiling, is done."""
        for _ in range(20):
            start = self.clock()
            time.sleep(0.05)
            if self.cost_since(start).cpu_s < 0.008 * len(self.pids):
                return


def broker_named(name: str, directory: Path) -> BrokerProcess:
    return (ProductionKafka if name == KAFKA else Wirebroker)(directory, _SETTINGS)


@contextmanager
def alone(name: str, directory: Path) -> Iterator[Subject]:
    with broker_named(name, directory) as broker:
        yield Subject(name, broker.host, broker.port, [broker.pid], broker.log_dir)
        broker.kill()  # A clean stop would only sync files that are about to be removed.


def _set_guards(host: str, port: int) -> None:
    """ACLs decide on each load's topic, and quotas are counted but never reached."""
    with Wire(host, port) as wire:
        topics = ResourceType.TOPIC, "load-", PatternType.PREFIXED
        acl = create_acls.AclCreation(
            *topics, "User:ANONYMOUS", "*", AclOperation.ALL, PermissionType.ALLOW
        )
        raise_for_code(wire.call(create_acls.Request([acl]), 3).results[0].error_code)
        limits = [alter_client_quotas.OpData(quota, 10**12) for quota in _QUOTAS]
        every_client = [alter_client_quotas.EntityData("client-id", None)]
        entry = alter_client_quotas.RequestedEntryData(every_client, limits)
        raise_for_code(wire.call(alter_client_quotas.Request([entry]), 1).entries[0].error_code)


@contextmanager
def with_guards(broker: BrokerProcess) -> Iterator[None]:
    broker.overrides |= _AUTHORIZER
    if isinstance(broker, Flagged):
        broker.flags = Intercepting.flags
    with broker:
        _set_guards(broker.host, broker.port)
        yield


@contextmanager
def guarded(name: str, directory: Path) -> Iterator[Subject]:
    broker = (ProductionKafka if name == KAFKA else Flagged)(directory, _SETTINGS)
    with with_guards(broker):
        yield Subject(name, broker.host, broker.port, [broker.pid], broker.log_dir)
        broker.kill()


@contextmanager
def three(name: str, directory: Path, *, is_guarded: bool = False) -> Iterator[Subject]:
    settings = {**_SETTINGS, **(_AUTHORIZER if is_guarded else {})}
    if name == KAFKA:
        with ProductionKafkaCluster(directory, settings, 3) as kafka:
            pids = [node.pid for node in kafka.nodes]
            yield Subject(name, kafka.host, kafka.port, pids, kafka.log_dir)
            kafka.kill()
    else:
        kind = InterceptingCluster if is_guarded else ProcessCluster
        with (
            ZooKeeper(directory / "zookeeper") as zookeeper,
            kind(zookeeper, directory, settings) as cluster,
        ):
            first, pids = cluster.brokers[1], [each.pid for each in cluster.brokers.values()]
            yield Subject(name, first.host, first.port, pids, first.log_dir)


@contextmanager
def guarded_three(name: str, directory: Path) -> Iterator[Subject]:
    with three(name, directory, is_guarded=True) as subject:
        _set_guards(subject.host, subject.port)
        yield subject


@contextmanager
def floor(directory: Path, followers: int = 0) -> Iterator[Subject]:
    directory.mkdir(parents=True)
    with ExitStack() as running:

        def start(*ports: int) -> tuple[int, int]:
            command = [sys.executable, "-m", "benchmarks.floor", str(directory), *map(str, ports)]
            process = running.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            running.callback(process.kill)
            assert process.stdout is not None
            return int(process.stdout.readline()), process.pid

        port, pid = start(*(start()[0] for _ in range(followers)))
        yield Subject(FLOOR, "127.0.0.1", port, [pid], directory)
