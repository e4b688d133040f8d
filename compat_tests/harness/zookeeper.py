"""Apache ZooKeeper as a child process, and brokers that share it, each a process too."""

import json
import os
import shutil
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self

from kazoo.client import KazooClient
from kazoo.exceptions import NoNodeError

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.toolchains import QUICK_JVM, require, zookeeper_jars
from compat_tests.harness.waiting import PATIENCE_S, settled

_HOST = "127.0.0.1"


class ZooKeeper:
    """One server. Started again, it keeps its port and its data."""

    def __init__(self, directory: Path) -> None:
        self.directory = Path(directory)
        self.data_dir = self.directory / "data"
        # Bound for good, though never listening, so that nothing else takes the port meanwhile.
        self._reservation = socket.socket()
        self._reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reservation.bind((_HOST, 0))
        self.host, self.port = self._reservation.getsockname()
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def address(self) -> str:
        return f"{self.host}:{self.port}"

    def start(self) -> Self:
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
        }
        self.directory.mkdir(parents=True, exist_ok=True)
        config = self.directory / "zoo.cfg"
        config.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        command = [require("java"), *QUICK_JVM, "-Xmx256m", "-cp", f"{zookeeper_jars()}{os.sep}*"]
        command += ["-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"]
        command += ["org.apache.zookeeper.server.ZooKeeperServerMain", str(config)]
        with (self.directory / "output.txt").open("ab") as output:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output
            )
        try:
            settled(self._is_serving)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self) -> None:
        process, self._process = self._process, None
        if process:
            process.kill()
            process.wait()

    def wipe(self) -> None:
        shutil.rmtree(self.data_dir)

    @contextmanager
    def client(self, chroot: str = "") -> Iterator[Any]:
        """kazoo's own, for looking at the tree and meddling with it."""
        client = KazooClient(self.address, PATIENCE_S)
        client.start(PATIENCE_S)
        client.chroot = chroot  # Not before: it warns of one that does not exist yet.
        try:
            yield client
        finally:
            client.stop()
            client.close()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_exception: object) -> None:
        self.kill()
        self._reservation.close()

    def _is_serving(self) -> bool:
        if self._process is None or self._process.poll() is not None:
            raise RuntimeError(f"ZooKeeper exited:\n{(self.directory / 'output.txt').read_text()}")
        try:
            with socket.create_connection((self.host, self.port), timeout=1) as connection:
                connection.sendall(b"srvr")
                return b"Mode: standalone" in connection.makefile("rb").read()
        except OSError:
            return False


class ProcessCluster:
    """Brokers 1 to `size`, under a chroot of their own."""

    def __init__(
        self,
        zookeeper: ZooKeeper,
        directory: Path,
        overrides: Mapping[str, object] | None = None,
        size: int = 3,
    ) -> None:
        self.zookeeper = zookeeper
        self.chroot = f"/{directory.name}"
        shared = {"zookeeper.connect": zookeeper.address + self.chroot, **(overrides or {})}
        self.brokers: dict[int, Wirebroker] = {}
        for node_id in range(1, size + 1):
            broker = Wirebroker(directory / f"broker-{node_id}", {**shared, "broker.id": node_id})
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


def _document(client: Any, path: str) -> Any:
    try:
        return json.loads(client.get(path)[0])
    except NoNodeError:
        return None
