"""`Cluster`: real brokers for as long as a `with` block lasts."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from wirebroker.client.models import NewRecord, Position, Record
from wirebroker.devtools.control.request_log import Exchange
from wirebroker.testing.cluster_config import ClusterConfig, as_settings, parse_topics
from wirebroker.testing.errors import ClusterError
from wirebroker.testing.faults import Faults
from wirebroker.testing.thread_runner import ThreadRunner

if TYPE_CHECKING:
    from wirebroker.testing.subprocess_runner import SubprocessRunner

Path = str | os.PathLike[str]


class Cluster:
    """Its brokers run in a thread, or with `subprocess` in a child. Any thread may call it.

    `topics` maps each name to a partition count, or to the other arguments of `create_topic`.
    Without a `data_dir` nothing is kept.
    """

    def __init__(
        self,
        brokers: int = 1,
        topics: Mapping[str, int | Mapping[str, Any]] | None = None,
        config: Mapping[str, object] | None = None,
        *,
        seed: Path | None = None,
        data_dir: Path | None = None,
        subprocess: bool = False,
    ) -> None:
        seed_path = None if seed is None else os.fspath(seed)
        directory = "" if data_dir is None else os.path.abspath(data_dir)
        self._plan = ClusterConfig(
            brokers, parse_topics(topics), as_settings(config), seed_path, directory
        )
        self._in_subprocess = subprocess
        self._runner: ThreadRunner | SubprocessRunner | None = None
        self._cleanup = ExitStack()
        self.faults = Faults(self._call)

    def start(self) -> Self:
        if self._runner:
            raise ClusterError("The cluster is running already.")
        with ExitStack() as cleanup:
            cluster_config = self._plan
            if not cluster_config.data_dir:
                cluster_config = cluster_config._replace(
                    data_dir=tempfile.mkdtemp(prefix="wirebroker-")
                )
                cleanup.callback(shutil.rmtree, cluster_config.data_dir)
            if self._in_subprocess:
                from wirebroker.testing.subprocess_runner import SubprocessRunner

                self._runner = SubprocessRunner(cluster_config)
            else:
                self._runner = ThreadRunner(cluster_config)
            cleanup.callback(self._runner.stop)
            self._cleanup = cleanup.pop_all()
        return self

    def stop(self) -> None:
        with self._cleanup:
            with suppress(ClusterError):  # If it has failed, stopping it says why.
                self.faults.clear()
            self._runner = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_exception: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return self.start()

    async def __aexit__(self, *_exception: object) -> None:
        self.stop()

    @property
    def bootstrap_servers(self) -> str:
        """Every broker's `host:port`, with commas between. They stay the same across restarts."""
        return str(self._call("bootstrap_servers"))

    @property
    def requests(self) -> list[Exchange]:
        """The last thousand from clients, oldest first."""
        return list(self._call("traffic.latest"))

    def create_topic(
        self,
        name: str,
        partitions: int = -1,
        replication_factor: int = -1,
        config: Mapping[str, object] | None = None,
    ) -> None:
        """-1 is the cluster's default."""
        self._call("client.create_topic", name, partitions, replication_factor, as_settings(config))

    def delete_topic(self, name: str) -> None:
        self._call("client.delete_topic", name)

    def produce(
        self,
        topic: str,
        value: object,
        *,
        key: object = None,
        headers: Mapping[str, object] | None = None,
        partition: int | None = None,
        timestamp: int | None = None,
    ) -> Position:
        """Bytes and None go as they are, text as UTF-8, and anything else as JSON."""
        if not isinstance(timestamp, int | None):
            raise ClusterError(f"timestamp is in milliseconds since 1970, not {timestamp!r}.")
        pairs = [(name, _as_bytes(each)) for name, each in (headers or {}).items()]
        record = NewRecord(_as_bytes(value), _as_bytes(key), pairs, partition, timestamp)
        position: Position = self._call("client.produce", topic, [record])[0]
        return position

    def produce_many(
        self, topic: str, values: Iterable[object], *, partition: int | None = None
    ) -> list[Position]:
        if isinstance(values, str | bytes | Mapping):
            raise ClusterError(
                f"produce_many takes a list of values, not a {type(values).__name__}."
            )
        records = [NewRecord(_as_bytes(value), partition=partition) for value in values]
        return list(self._call("client.produce", topic, records))

    def read(
        self,
        topic: str,
        partition: int | None = None,
        *,
        count: int = 0,
        committed: bool = True,
        timeout_s: float = 10,
    ) -> list[Record]:
        """All that the topic holds, by partition and offset, once that is at least `count`."""
        return list(self._call("read", topic, partition, committed, count, timeout_s))

    def wait_for_group(
        self,
        group: str,
        topic: str | Iterable[str] | None = None,
        *,
        topics: Iterable[str] | None = None,
        timeout_s: float = 10,
    ) -> None:
        """Until it has committed past every record of the topics named, or of all that it reads.

        Several go in `topics`, or in place of `topic`.
        """
        if topics is None and not isinstance(topic, str):
            topic, topics = None, topic
        self._call("waits.for_group", group, topic, _as_names(topics), timeout_s)

    def leader(self, topic: str, partition: int = 0) -> int | None:
        leader: int | None = self._call("leader", topic, partition)
        return leader

    def reset(self) -> None:
        """Back to how it started: its topics and seed, no offsets, no faults, every broker up."""
        self.faults.clear()
        self._call("reset")

    def stop_broker(self, broker: int, *, hand_over: bool = True) -> None:
        """Without `hand_over` it vanishes while it still leads, as in a crash."""
        self._call("stop_broker", broker, hand_over)

    def start_broker(self, broker: int) -> None:
        self._call("start_broker", broker)

    def cut_off(self, broker: int, *, from_clients: bool = False) -> None:
        """From the other brokers. They elect new leaders, while it believes that it still leads."""
        self._call("cut_off", broker, from_clients)

    def reconnect(self, broker: int) -> None:
        self._call("reconnect", broker)

    def restart(self) -> None:
        """Every broker stops, and starts again on the same data and ports."""
        self._call("restart")

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """Returns the new leader: `to`, or any other broker."""
        return int(self._call("move_leader", topic, partition, to))

    def rebalance(self, group: str) -> None:
        self._call("rebalance", group)

    def roll(self, topic: str) -> None:
        """Begins a new segment in each partition."""
        self._call("roll", topic)

    def compact(self, topic: str) -> None:
        self._call("compact", topic)

    def advance_clock(self, by: timedelta) -> None:
        """Returns once the transactions and records whose time is then up are gone."""
        if not isinstance(by, timedelta):
            raise ClusterError(f"advance_clock takes a datetime.timedelta, not {by!r}.")
        self._call("advance_clock", by // timedelta(milliseconds=1))

    def _call(self, path: str, *arguments: object, **keywords: object) -> Any:
        if self._runner is None:
            raise ClusterError("The cluster is not running: use it in a `with` block.")
        return self._runner.submit((path, arguments, keywords)).result()


def _as_names(topics: Iterable[str] | None) -> list[str] | None:
    if topics is None:
        return None
    names = [topics] if isinstance(topics, str) or not isinstance(topics, Iterable) else [*topics]
    if not all(isinstance(name, str) for name in names):
        raise ClusterError(f"wait_for_group takes the names of topics, not {topics!r}.")
    return names


def _as_bytes(value: object) -> bytes | None:
    if value is None or isinstance(value, bytes | bytearray | memoryview):
        return None if value is None else bytes(value)
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode()
