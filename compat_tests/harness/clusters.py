"""One broker or several, of either kind, started and stopped as one."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from compat_tests.harness.brokers import (
    BROKERS,
    ApacheKafka,
    BrokerProcess,
    Wirebroker,
    free_ports,
)


class KafkaCluster:
    """A JVM for each broker, laid out as `wirebroker serve --brokers` is. The first controls."""

    node_id = 1
    node_kind = ApacheKafka

    def __init__(self, directory: Path, overrides: Mapping[str, object], brokers: int) -> None:
        self.directory = directory
        self.log_dir = directory / "data"
        self.overrides = dict(overrides)
        self.brokers = brokers
        self.nodes = [self.node_kind(directory / f"node-{n}") for n in range(1, brokers + 1)]
        controller_port, *ports = free_ports(brokers + 1)
        for node_id, (node, port) in enumerate(zip(self.nodes, ports, strict=True), start=1):
            node.node_id, node.port, node.controller_port = node_id, port, controller_port
        self.addresses = {node.node_id: (node.host, node.port) for node in self.nodes}
        self.host, self.port = self.addresses[self.node_id]
        self.bootstrap_servers = ",".join(node.bootstrap_servers for node in self.nodes)

    def share_of(self, directory: Path, node_id: int) -> Path:
        return directory / f"broker-{node_id}"

    def start(self) -> Self:
        for node in self.nodes:
            node.overrides = self._settings_of(node)
        try:
            with ThreadPoolExecutor() as pool:
                list(pool.map(ApacheKafka.start, self.nodes[: self.brokers]))
        except BaseException:
            self.kill()
            raise
        return self

    def stop(self) -> None:
        with ExitStack() as stopping:  # The controller last, since the others take leave of it.
            for node in self.nodes:
                stopping.callback(node.stop)

    def kill(self) -> None:
        with ExitStack() as killing:
            for node in self.nodes:
                killing.callback(node.kill)

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    def _settings_of(self, node: ApacheKafka) -> dict[str, object]:
        step, replicas = node.node_id - 1, min(self.brokers, 3)
        entries = str(self.overrides.get("log.dirs", self.log_dir)).split(",")
        settings = {
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": replicas - 1,
            **self.overrides,
            "log.dirs": ",".join(str(self.share_of(Path(e), node.node_id)) for e in entries),
            "controller.quorum.voters": f"{self.node_id}@{node.host}:{node.controller_port}",
        }
        if step:
            settings["process.roles"] = "broker"
            settings["listeners"] = f"PLAINTEXT://{node.bootstrap_servers}"
        if "advertised.listeners" in settings:
            address, _, port = str(settings["advertised.listeners"]).rpartition(":")
            settings["advertised.listeners"] = f"{address}:{int(port) + step}"
        if "broker.rack" in settings:
            racks = str(settings["broker.rack"]).split(",")
            settings["broker.rack"] = racks[step % len(racks)]
        return settings


def cluster_of(
    kind: str, brokers: int, directory: Path, overrides: Mapping[str, object]
) -> BrokerProcess | KafkaCluster:
    """Not yet started. Topics get up to three replicas, and can spare one."""
    if brokers == 1:
        return BROKERS[kind](directory, overrides)
    replicas = min(brokers, 3)
    replicated = {"default.replication.factor": replicas, "min.insync.replicas": replicas - 1}
    make = KafkaCluster if kind == "kafka" else Wirebroker
    return make(directory, {**replicated, **overrides}, brokers)
