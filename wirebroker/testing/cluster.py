"""`Cluster`: real brokers for as long as a `with` block lasts."""

import inspect
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from wirebroker.client.models import Encoding, NewRecord, Position, Record
from wirebroker.client.partitioner import Partitioner
from wirebroker.devtools.control import operations
from wirebroker.devtools.control.operation import OperationFunction
from wirebroker.devtools.control.request_log import RECENT_REQUESTS, Exchange
from wirebroker.testing.arguments import (
    Headers,
    Where,
    as_names,
    as_position,
    as_record,
    as_records,
    as_schema,
)
from wirebroker.testing.cluster_config import ClusterConfig, as_settings, parse_topics
from wirebroker.testing.errors import ClusterError
from wirebroker.testing.faults import Faults
from wirebroker.testing.thread_runner import Call, ThreadRunner

if TYPE_CHECKING:
    from wirebroker.testing.subprocess_runner import SubprocessRunner

P = ParamSpec("P")
R = TypeVar("R")

Path = str | os.PathLike[str]


def _blocking(operation: OperationFunction[P, R]) -> Callable[Concatenate["Cluster", P], R]:
    """A method with the operation's parameters and docstring, which waits for its result."""

    def method(self: "Cluster", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._call(operation, *args, **kwargs)

    signature = inspect.signature(operation)
    _context, *parameters = signature.parameters.values()
    this = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(method)["__signature__"] = signature.replace(parameters=[this, *parameters])
    method.__name__, method.__doc__ = operation.__name__, operation.__doc__
    method.__qualname__ = f"Cluster.{operation.__name__}"
    return method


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
        snapshot: Path | None = None,
        data_dir: Path | None = None,
        subprocess: bool = False,
        schema_registry: bool = False,
        diagnostics: bool = True,
    ) -> None:
        seed_path = None if seed is None else os.fspath(seed)
        snapshot_path = None if snapshot is None else os.path.abspath(snapshot)
        directory = "" if data_dir is None else os.path.abspath(data_dir)
        self._config = ClusterConfig(
            brokers,
            parse_topics(topics),
            as_settings(config),
            seed_path,
            directory,
            snapshot_path,
            schema_registry,
            diagnostics,
        )
        self._in_subprocess = subprocess
        self._runner: ThreadRunner | SubprocessRunner | None = None
        self._cleanup = ExitStack()
        self.faults = Faults(self._call)

    def start(self) -> Self:
        if self._runner:
            raise ClusterError("The cluster is running already.")
        with ExitStack() as cleanup:
            config = self._config
            if not config.data_dir:
                config = config._replace(data_dir=tempfile.mkdtemp(prefix="wirebroker-"))
                cleanup.callback(shutil.rmtree, config.data_dir)
            if self._in_subprocess:
                from wirebroker.testing.subprocess_runner import SubprocessRunner

                self._runner = SubprocessRunner(config)
            else:
                self._runner = ThreadRunner(config)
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

    leader = _blocking(operations.topics.leader)
    roll = _blocking(operations.topics.roll)
    compact = _blocking(operations.topics.compact)
    rebalance = _blocking(operations.groups.rebalance)
    wait_for_assignment = _blocking(operations.groups.wait_for_assignment)
    evict_member = _blocking(operations.groups.evict_member)
    abort_transaction = _blocking(operations.records.abort_transaction)
    stop_broker = _blocking(operations.cluster.stop_broker)
    start_broker = _blocking(operations.cluster.start_broker)
    cut_off = _blocking(operations.cluster.cut_off)
    reconnect = _blocking(operations.cluster.reconnect)
    restart = _blocking(operations.cluster.restart)
    findings = _blocking(operations.diagnostics.findings)
    group_history = _blocking(operations.diagnostics.group_history)
    transaction_history = _blocking(operations.diagnostics.transaction_history)
    start_chaos = _blocking(operations.chaos.start_chaos)
    stop_chaos = _blocking(operations.chaos.stop_chaos)
    chaos_status = _blocking(operations.chaos.chaos_status)

    # The rest convert their arguments or results, since Python has richer types than JSON.

    @property
    def bootstrap_servers(self) -> str:
        """Every broker's `host:port`, with commas between. They stay the same across restarts."""
        return self._call(operations.cluster.describe_cluster).bootstrap_servers

    @property
    def bootstrap_addresses(self) -> list[str]:
        """The same as a list, for clients that take one."""
        return self.bootstrap_servers.split(",")

    @property
    def schema_registry_url(self) -> str:
        if url := self._call(operations.cluster.describe_cluster).schema_registry_url:
            return url
        raise ClusterError("This cluster has no schema registry: give it schema_registry=True.")

    @property
    def requests(self) -> list[Exchange]:
        """The last thousand from clients, oldest first."""
        return self._call(operations.traffic.recent_requests, limit=RECENT_REQUESTS)[::-1]

    def create_topic(
        self,
        name: str,
        partitions: int = -1,
        replication_factor: int = -1,
        config: Mapping[str, object] | None = None,
    ) -> None:
        """-1 is the cluster's default."""
        configs = as_settings(config)
        self._call(operations.topics.create_topic, name, partitions, replication_factor, configs)

    def delete_topic(self, name: str) -> None:
        self._call(operations.topics.delete_topic, name)

    def alter_topic(
        self,
        name: str,
        *,
        config: Mapping[str, object] | None = None,
        partitions: int | None = None,
    ) -> None:
        """A config of None goes back to its default. `partitions` is the new total."""
        given = config or {}
        to_set = as_settings({key: value for key, value in given.items() if value is not None})
        to_delete = [key for key, value in given.items() if value is None]
        self._call(operations.topics.alter_topic, name, to_set, to_delete, partitions)

    def delete_records(
        self, topic: str, partition: int | None = None, *, before: Where = "latest"
    ) -> None:
        """Delete the records before an offset or a time, or all of them."""
        self._call(operations.topics.delete_records, topic, partition, as_position(before))

    def produce(
        self,
        topic: str,
        value: object,
        *,
        key: object = None,
        headers: Headers | None = None,
        partition: int | None = None,
        timestamp: int | datetime | None = None,
        partitioner: Partitioner = "murmur2",
        subject: str | None = None,
        key_subject: str | None = None,
        version: int | None = None,
        message: str | None = None,
    ) -> Position:
        """Bytes and None go as they are, text as UTF-8, and anything else as JSON.

        With `subject`, that JSON is encoded under its schema, and with `key_subject` the key's.
        """
        when = as_position(timestamp) if isinstance(timestamp, datetime) else timestamp
        record = as_record(
            value=value, key=key, headers=headers, partition=partition, timestamp=when
        )
        encoding = Encoding(subject, key_subject, version, message)
        return self._produce(topic, [record], partitioner, encoding)[0]

    def produce_many(
        self,
        topic: str,
        values: Iterable[object],
        *,
        keys: Iterable[object] | None = None,
        headers: Headers | Iterable[Headers | None] | None = None,
        partition: int | None = None,
        partitioner: Partitioner = "murmur2",
        subject: str | None = None,
        key_subject: str | None = None,
        version: int | None = None,
        message: str | None = None,
    ) -> list[Position]:
        """`keys` has one for each value. `headers` are for all, or a list with some for each."""
        records = as_records(values, keys, headers, partition)
        encoding = Encoding(subject, key_subject, version, message)
        return self._produce(topic, records, partitioner, encoding)

    def _produce(
        self, topic: str, records: list[NewRecord], partitioner: Partitioner, encoding: Encoding
    ) -> list[Position]:
        produce = operations.records.produce
        return self._call(produce, topic, records, partitioner, **encoding._asdict())

    def register_schema(
        self,
        subject: str,
        schema: object,
        *,
        schema_type: str | None = None,
        references: Mapping[str, str] | None = None,
    ) -> int:
        """Returns its id. `schema` is text, a `pathlib.Path`, or what is JSON in Python."""
        text, given = as_schema(schema), dict(references or {})
        return self._call(operations.schemas.register_schema, subject, text, schema_type, given).id

    def read(
        self,
        topic: str,
        partition: int | None = None,
        *,
        committed: bool = True,
        since: Where | None = None,
        count: int = 0,
        timeout_s: float = 10,
    ) -> list[Record]:
        """All of a topic's records, or those since a time, once there are at least `count`.

        They come by partition, then by offset. A number for `since` is milliseconds since 1970.
        """
        return self._call(
            operations.records.read,
            topic,
            partition,
            committed=committed,
            since=None if since is None else as_position(since),
            count=count,
            timeout_s=timeout_s,
        )

    def offsets(self, group: str) -> dict[tuple[str, int], int]:
        """The group's committed offsets, by topic and partition."""
        committed = self._call(operations.groups.offsets, group)
        return {(each.topic, each.partition): each.offset for each in committed}

    def lag(self, group: str) -> int:
        """How many offsets the group has yet to read, as `wait_for_group` counts them."""
        return self._call(operations.groups.lag, group).lag

    def reset_offsets(
        self,
        group: str,
        topic: str | None = None,
        *,
        partition: int | None = None,
        to: Where | None = None,
        shift_by: int | None = None,
        dry_run: bool = False,
    ) -> dict[tuple[str, int], int]:
        """Set the offsets of a group that has no members, and return them."""
        resets = self._call(
            operations.groups.reset_offsets,
            group,
            topic,
            partition=partition,
            to=None if to is None else as_position(to),
            shift_by=shift_by,
            dry_run=dry_run,
        )
        return {(each.topic, each.partition): each.after for each in resets}

    def snapshot(self, path: Path, topics: str | Iterable[str] = ()) -> None:
        """Save topics, records and offsets for `Cluster(snapshot=path)`. `topics` are patterns."""
        patterns = [topics] if isinstance(topics, str) else list(topics)
        self._call(operations.snapshots.snapshot, os.path.abspath(path), patterns)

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
        if not isinstance(topic, str | None):
            if topics is not None:
                raise ClusterError("Give `topic` or `topics`, not both.", "INVALID_REQUEST")
            topic, topics = None, topic
        self._call(operations.groups.wait_for_group, group, topic, as_names(topics), timeout_s)

    def reset(self) -> None:
        """Back to how it started: its topics and seed, no offsets, no faults, every broker up."""
        self.faults.clear()
        self._call(operations.cluster.reset)

    def move_leader(self, topic: str, partition: int = 0, *, to: int | None = None) -> int:
        """Returns the new leader: `to`, or any other broker."""
        return self._call(operations.topics.move_leader, topic, partition, to).leader

    def advance_clock(self, by: timedelta, *, keep_sessions: bool = False) -> None:
        """Returns once the transactions and records that have then expired are gone.

        With `keep_sessions`, the jump does not count towards the timeouts of group members.
        """
        if not isinstance(by, timedelta):
            raise ClusterError(f"advance_clock takes a datetime.timedelta, not {by!r}.")
        self._call(
            operations.cluster.advance_clock,
            by // timedelta(milliseconds=1),
            keep_sessions=keep_sessions,
        )

    def _call(self, operation: OperationFunction[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._runner is None:
            raise ClusterError("The cluster is not running: use it in a `with` block.")
        result: R = self._runner.submit(Call(operation, args, kwargs)).result()
        return result
