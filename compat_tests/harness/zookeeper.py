"""Apache ZooKeeper as a child process, and brokers that share it, each a process too."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.toolchains import QUICK_JVM, require, zookeeper_jars
from compat_tests.harness.waiting import PATIENCE_S, assert_becomes, settled

_HOST = "127.0.0.1"


class ZooKeeper:
    """One server. Started again, it keeps its port and its data."""

    def __init__(self, directory: Path) -> None:
        self.overrides: dict[str, object] = {}  # For zoo.cfg.
        self.directory = Path(directory)
        self.data_dir = self.directory / "data"
        self._reservation = _reserve_port()
        self.host, self.port = self._reservation.getsockname()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def start(self) -> Self:
        self.launch()
        try:
            settled(self.mode)
        except BaseException:
            self.kill()
            raise
        return self

    def launch(self) -> None:
        """Starts the process, and does not wait for it to serve."""
        settings = {
            "dataDir": self.data_dir,
            "clientPortAddress": self.host,
            "clientPort": self.port,
            "tickTime": 100,
            "minSessionTimeout": 500,
            "maxSessionTimeout": 60_000,
            "maxClientCnxns": 0,
            "preAllocSize": 1024,
            "admin.enableServer": "false",
            **self.overrides,
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        config = self.directory / "zoo.cfg"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = [require("java"), *QUICK_JVM, "-Xmx256m", "-cp", f"{zookeeper_jars()}{os.sep}*"]
        command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command += ["org.apache.zookeeper.server.quorum.QuorumPeerMain", str(config)]
        with (self.directory / "output.txt").open("ab") as output:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )

    def freeze(self) -> None:
        """The kernel goes on accepting connections, and nothing answers them."""
        self._running().send_signal(signal.SIGSTOP)

    def thaw(self) -> None:
        self._running().send_signal(signal.SIGCONT)

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()

    def wipe(self) -> None:
        shutil.rmtree(self.data_dir)

    def client(self, chroot: str = "") -> AbstractContextManager[Any]:
        return _client(self.address, chroot)

    def mode(self) -> str | None:
        """standalone, leader or follower; None while it does not serve."""
        self._running()
        try:
            with socket.create_connection((self.host, self.port), timeout=1) as connection:
                connection.sendall(b"srvr")
                found = re.search(rb"^Mode: (\w+)", connection.makefile("rb").read(), re.M)
        except OSError:
            return None
        return found[1].decode() if found else None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_exception: object) -> None:
        self.kill()
        self._reservation.close()

    def _running(self) -> subprocess.Popen[bytes]:
        if self._process is None or self._process.poll() is not None:
            raise RuntimeError(f"ZooKeeper exited:\n{(self.directory / 'output.txt').read_text()}")
        return self._process


class Ensemble:
    """Three servers that form a quorum."""

    def __init__(self, directory: Path) -> None:
        self.servers = [ZooKeeper(directory / f"server-{number}") for number in (1, 2, 3)]
        self._down: list[ZooKeeper] = []
        self._running = ExitStack()

    @property
    def address(self) -> str:
        return ",".join(server.address for server in self.servers)

    def with_mode(self, mode: str) -> ZooKeeper:
        """A leader or a follower, once there is one."""
        return settled(lambda: [server for server in self._up() if server.mode() == mode])[0]

    def kill(self, server: ZooKeeper) -> None:
        self._down.append(server)
        server.kill()

    def freeze(self, server: ZooKeeper) -> None:
        self._down.append(server)
        server.freeze()

    def restart(self, server: ZooKeeper) -> None:
        server.launch()
        self._await_rejoined(server)

    def thaw(self, server: ZooKeeper) -> None:
        server.thaw()
        self._await_rejoined(server)

    def client(self, chroot: str = "") -> AbstractContextManager[Any]:
        return _client(",".join(server.address for server in self._up()), chroot)

    def __enter__(self) -> Self:
        with ExitStack() as running:
            peers = {}
            for number, server in enumerate(self.servers, 1):
                running.push(server)
                quorum, election = (running.enter_context(_reserve_port()) for _ in range(2))
                ports = f"{quorum.getsockname()[1]}:{election.getsockname()[1]}"
                peers[f"server.{number}"] = f"{_HOST}:{ports}"
                server.data_dir.mkdir(parents=True)
                (server.data_dir / "myid").write_text(str(number))
            for server in self.servers:
                # In ticks of 100 ms. Followers give up on a silent leader after `syncLimit`.
                server.overrides = {"initLimit": 100, "syncLimit": 30, **peers}
                server.launch()
            self._await_quorum()
            self._running = running.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._running.close()

    def _up(self) -> list[ZooKeeper]:
        return [server for server in self.servers if server not in self._down]

    def _await_rejoined(self, server: ZooKeeper) -> None:
        self._down.remove(server)
        self._await_quorum()

    def _await_quorum(self) -> None:
        whole = ["follower", "follower", "leader"]
        assert_becomes(lambda: sorted(str(server.mode()) for server in self.servers), whole)


class ProcessCluster:
    """Brokers 1 to `size`, under a chroot of their own."""

    node_kind = Wirebroker

    def __init__(
        self,
        zookeeper: ZooKeeper | Ensemble,
        directory: Path,
        overrides: Mapping[str, object] | None = None,
        size: int = 3,
    ) -> None:
        self.zookeeper = zookeeper
        self.chroot = f"/{directory.name}"
        shared = {"zookeeper.connect": zookeeper.address + self.chroot, **(overrides or {})}
        self.brokers: dict[int, Wirebroker] = {}
        for node_id in range(1, size + 1):
            broker = self.node_kind(
                directory / f"broker-{node_id}", {**shared, "broker.id": node_id}
            )
            broker.node_id = node_id
            self.brokers[node_id] = broker
        self._running = ExitStack()

    @property
    def bootstrap_servers(self) -> str:
        return ",".join(broker.bootstrap_servers for broker in self.brokers.values())

    def read(self, path: str) -> Any:
        """The JSON of a node, or None if there is no such node."""
        return self._read_all([path])[0]

    def state(self, topic: str, partition: int) -> Any:
        return self.states(topic)[partition]

    def states(self, topic: str) -> list[Any]:
        path = f"/brokers/topics/{topic}"
        count = len(self.read(path)["partitions"])
        return self._read_all([f"{path}/partitions/{each}/state" for each in range(count)])

    def controller(self) -> Wirebroker:
        return self.brokers[settled(lambda: self.read("/controller"))["brokerid"]]

    def __enter__(self) -> Self:
        with ExitStack() as running:
            for broker in self.brokers.values():
                running.callback(broker.kill)
            with ThreadPoolExecutor(len(self.brokers)) as threads:
                list(threads.map(Wirebroker.start, self.brokers.values()))
            self._running = running.pop_all()
        return self

    def __exit__(self, *_exception: object) -> None:
        self._running.close()

    def _read_all(self, paths: Sequence[str]) -> list[Any]:
        # A session of its own each time, since a test may have restarted ZooKeeper.
        with self.zookeeper.client(self.chroot) as client:
            return [_document(client, path) for path in paths]


def _reserve_port() -> socket.socket:
    """Bound for good, though never listening, so that nothing else takes the port meanwhile."""
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind((_HOST, 0))
    return reservation


@contextmanager
def _client(servers: str, chroot: str) -> Iterator[Any]:
    """kazoo's own, for looking at the tree and meddling with it."""
    client = KazooClient(servers, PATIENCE_S)
    client.start(PATIENCE_S)
    client.chroot = chroot  # Not before: it warns of one that does not exist yet.
    try:
        yield client
    finally:
        client.stop()
        client.close()


def _document(client: Any, path: str) -> Any:
    try:
        return json.loads(client.get(path)[0])
    except NoNodeError:
        return None
