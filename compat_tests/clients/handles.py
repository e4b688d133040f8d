"""Producers, consumers and admin clients that live in a driver."""

from collections.abc import Iterable, Mapping
from typing import Any

from compat_tests.clients.driver import Driver
from compat_tests.clients.errors import ClientError
from compat_tests.clients.records import Record
from compat_tests.harness.waiting import settled

EARLIEST, LATEST, NO_OFFSET = -2, -1, -1


def isolation(read_committed: bool) -> str:
    return "read_committed" if read_committed else "read_uncommitted"


class Handle:
    def __init__(self, driver: Driver, kind: str, settings: Mapping[str, Any]) -> None:
        self.client_id = settings["client_id"]
        self.number = driver.open(kind, **settings)
        self._driver = driver
        self._open = True

    def close(self) -> None:
        if self._open and self._driver.alive:
            self._open = False
            self._call("close")

    def _call(self, op: str, **arguments: object) -> Any:
        return self._driver.call(self.number, op, **arguments)


class Producer(Handle):
    def send(self, topic: str, records: Iterable[Record]) -> list[int]:
        """Wait for every acknowledgement, and return the offsets."""
        return self._call("send", topic=topic, records=[record.to_json() for record in records])

    def begin(self) -> None:
        self._call("begin")

    def send_offset(self, topic: str, offset: int) -> None:
        """Add the paired consumer's position in partition 0 to the transaction."""
        self._call("send_offset", topic=topic, offset=offset)

    def commit(self) -> None:
        self._call("commit")

    def abort(self) -> None:
        self._call("abort")


class Consumer(Handle):
    """Reads all the time, in the driver's background, and keeps what it saw."""

    def __init__(self, driver: Driver, kind: str, settings: Mapping[str, Any]) -> None:
        super().__init__(driver, kind, settings)
        self.unread: list[Record] = []
        self.partitions: set[int] = set()
        self.revoked: list[int] = []
        self.errors: list[ClientError] = []

    def __repr__(self) -> str:
        return (
            f"<consumer that owns {sorted(self.partitions)} and has {len(self.unread)} records, "
            f"first {self.unread[:10]}, and errors {self.errors[-3:]}>"
        )

    def refresh(self) -> "Consumer":
        for event in self._call("poll") or []:
            match event:
                case {"record": fields}:
                    self.unread.append(Record.from_json(fields))
                case {"assigned": partitions}:
                    self.partitions.update(partitions)
                case {"revoked": partitions}:
                    self.partitions.difference_update(partitions)
                    self.revoked += partitions
                case {"error": fields}:
                    self.errors.append(ClientError(**fields))
        return self

    def take(self, count: int) -> list[Record]:
        """Wait for so many records. Any that have come beyond those are returned too."""
        settled(self.refresh, lambda _: len(self.unread) >= count)
        taken, self.unread = self.unread, []
        return taken

    def commit(self) -> None:
        """Commit the position after the last record received."""
        self._call("commit")


class Admin(Handle):
    def create_topic(
        self, topic: str, partitions: int = 1, configs: Mapping[str, str] | None = None
    ) -> None:
        self._call("create_topic", topic=topic, partitions=partitions, configs=configs or {})

    def delete_topic(self, topic: str) -> None:
        self._call("delete_topic", topic=topic)

    def topics(self) -> dict[str, int]:
        """Each topic's number of partitions."""
        return self._call("topics")

    def grow_topic(self, topic: str, partitions: int) -> None:
        self._call("grow_topic", topic=topic, partitions=partitions)

    def topic_configs(self, topic: str) -> dict[str, str]:
        return self._call("topic_configs", topic=topic)

    def set_topic_configs(self, topic: str, configs: Mapping[str, str]) -> None:
        self._call("set_topic_configs", topic=topic, configs=configs)

    def offset_at(
        self, topic: str, timestamp: int, *, partition: int = 0, read_committed: bool = False
    ) -> int:
        where = {"topic": topic, "partition": partition, "timestamp": timestamp}
        return self._call("offset_at", **where, isolation=isolation(read_committed))

    def delete_records(self, topic: str, *, before: int) -> None:
        self._call("delete_records", topic=topic, offset=before)

    def groups(self) -> list[str]:
        return self._call("groups") or []

    def describe_group(self, group: str) -> tuple[str, list[str]]:
        """The group's state, in lower case, and its members' client ids, sorted."""
        described = self._call("describe_group", group=group)
        return described["state"].lower(), sorted(described["client_ids"] or [])

    def delete_group(self, group: str) -> None:
        self._call("delete_group", group=group)

    def group_offsets(self, group: str, topic: str) -> dict[int, int]:
        found = self._call("group_offsets", group=group, topic=topic)
        return {int(partition): offset for partition, offset in found.items() if offset >= 0}

    def delete_group_offset(self, group: str, topic: str, partition: int) -> None:
        self._call("delete_group_offset", group=group, topic=topic, partition=partition)


def share_out(partitions: int, *members: Consumer) -> list[set[int]]:
    """Wait until the members own equal shares of all the partitions, and return the shares."""

    def is_even(members: list[Consumer]) -> bool:
        owned = sorted(partition for member in members for partition in member.partitions)
        sizes = {len(member.partitions) for member in members}
        return owned == list(range(partitions)) and len(sizes) == 1

    settled(lambda: [member.refresh() for member in members], is_even)
    return [set(member.partitions) for member in members]
