"""What a test waits for: a topic's records, and a group that is stable or has caught up."""

import sys
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import trio

from wirebroker.client.client import Client
from wirebroker.client.log_positions import Time
from wirebroker.client.models import Group, Member, Record
from wirebroker.devtools.control import lag
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.change_watcher import END, START, ChangeWatcher
from wirebroker.devtools.control.subscriptions import SubscriptionTracker
from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import SHARE_STATE_TOPIC

if TYPE_CHECKING:
    from wirebroker.schema_registry.serde.decoder import Decoder

MAX_RECORDS = 1_000_000
_PAGE_RECORDS = 2000
# Between checks, so that a busy topic does not cause one for each batch.
_MIN_CHECK_INTERVAL_S = 0.01
_OFFLINE = "its coordinator is offline"

# Told whether it is the last check, it describes what is missing, or returns None.
Check = Callable[[ChangeWatcher, bool], Awaitable[str | None]]


class ReadLimit(NamedTuple):
    """The most that one read of a whole topic may return, and what to do about a larger one."""

    records: int
    size_bytes: int
    remedy: str


DEFAULT_READ_LIMIT = ReadLimit(MAX_RECORDS, sys.maxsize, "use a consumer")


class Waits:
    """Each wait raises `ApiError` at its timeout, or once `disconnected` is met."""

    def __init__(self, brokers: BrokerControl, client: Client) -> None:
        self._brokers = brokers
        self._client = client
        self._subscriptions = SubscriptionTracker(client)

    async def for_records(
        self,
        topic: str,
        partition: int | None,
        committed: bool,
        since_ms: int | None,
        count: int,
        timeout_s: float,
        limit: ReadLimit,
        disconnected: Condition,
        decoder: "Decoder | None" = None,
    ) -> list[Record]:
        """All records, once there are at least `count`. By partition, then by offset."""
        reader = _TopicReader(self._client, topic, partition, committed, since_ms, limit, decoder)

        async def check(watch: ChangeWatcher, is_last: bool) -> str | None:
            watch.add_topic(topic, END, partition)
            # The awaited producer may also create the topic.
            await reader.catch_up(may_be_absent=count > 0 and not is_last)
            found = len(reader.records)
            return None if found >= count else f"{topic!r} has {found} of {count} records"

        await self._until(check, timeout_s, disconnected)
        return sorted(reader.records, key=lambda record: (record.partition, record.offset))

    async def for_group(
        self,
        group: str,
        topic: str | None,
        topics: Sequence[str] | None,
        timeout_s: float,
        disconnected: Condition,
    ) -> None:
        """With no topic named, wait on all that it has offsets of or has subscribed to."""
        if topic is not None and topics is not None:
            raise ApiError(ErrorCode.INVALID_REQUEST, "Give `topic` or `topics`, not both.")
        named = topics if topic is None else [topic]
        if named is not None and not named:
            message = "`topics` is empty: name some, or leave it out for all that the group reads."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)

        async def check(watch: ChangeWatcher, is_last: bool) -> str | None:
            missing = await self._describe_lag(group, named, watch, in_full=is_last)
            return missing and f"group {group!r} has not caught up: {missing}"

        await self._until(check, timeout_s, disconnected)

    async def for_assignment(
        self, name: str, count: int | None, timeout_s: float, disconnected: Condition
    ) -> list[Member]:
        members: list[Member] = []

        async def check(watch: ChangeWatcher, is_last: bool) -> str | None:
            watch.add_group(name)
            if isinstance(group := await self._find(name), str) or not group.members:
                return f"group {name!r} has no members" + f": {group}" * (group == _OFFLINE)
            members[:] = group.members
            if count not in (None, len(members)):
                return f"group {name!r} has {len(members)} members, not {count}"
            if group.state != "Stable":
                return f"group {name!r} is {group.state}, not Stable"
            if not any(member.assignment for member in members):
                return f"group {name!r} has no partitions: do its topics exist?"
            return None

        await self._until(check, timeout_s, disconnected)
        return members

    async def total_lag(self, name: str) -> int:
        (group,) = await self._client.groups([name])
        with self._brokers.watch() as watch:
            _, lags = await self._lags(group, None, watch, in_full=True)
        return sum(each.offsets for each in lags)

    async def groups_with_lag(self) -> list[Group]:
        return await lag.groups_with_lag(self._client, self._subscriptions)

    async def _find(self, name: str) -> Group | str:
        """The group, or why it is not there yet."""
        try:
            return await self._client.find_group(name) or "no member has joined it"
        except ApiError as error:
            if error.code != ErrorCode.COORDINATOR_NOT_AVAILABLE:
                raise
            return _OFFLINE

    async def _until(self, check: Check, timeout_s: float, disconnected: Condition) -> None:
        deadline = trio.current_time() + timeout_s
        while True:
            is_last = trio.current_time() >= deadline
            with self._brokers.watch() as watch:
                for signal in disconnected.signals:
                    watch.add_signal(signal)
                if not (missing := await check(watch, is_last)):
                    return
                if is_last:
                    raise ApiError(
                        ErrorCode.REQUEST_TIMED_OUT, f"After {timeout_s:g} s, {missing}."
                    )
                next_check = min(trio.current_time() + _MIN_CHECK_INTERVAL_S, deadline)
                if not disconnected.is_met():
                    await watch.wait(deadline)
            if disconnected.is_met():
                message = f"The client has closed its connection, and {missing}."
                raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)
            await trio.sleep_until(next_check)

    async def _describe_lag(
        self, name: str, named: Sequence[str] | None, watch: ChangeWatcher, *, in_full: bool
    ) -> str | None:
        watch.add_group(name)
        # Before its kind is known, or an acknowledgement in between would be missed.
        watch.add_topic(SHARE_STATE_TOPIC, END)
        if isinstance(group := await self._find(name), str):
            return group
        topics, lags = await self._lags(group, named, watch, in_full=in_full)
        if not topics:
            return "it has no partitions and no offsets"
        if not lags:
            return None
        could_narrow = named is None and topics != {each.topic for each in lags}
        return lag.describe(lags) + (". To wait for only some topics, name them" * could_narrow)

    async def _lags(
        self, group: Group, named: Sequence[str] | None, watch: ChangeWatcher, *, in_full: bool
    ) -> tuple[set[str], list[lag.PartitionLag]]:
        """The topics that count, and the partitions in which the group is behind."""
        commits = {(each.topic, each.partition): each for each in group.offsets}
        if named is None:
            topics = {topic for topic, _ in commits} | await self._subscriptions.topics_of(group.id)
        else:
            topics = set(named)
        lags: list[lag.PartitionLag] = []
        for topic in sorted(topics):
            watch.add_topic(topic, START)  # An append can only put the group further behind.
            try:
                lags += await lag.lags_in(self._client, topic, commits, first_only=not in_full)
            except ApiError as error:
                if named or error.code not in lag.ABSENT:
                    raise
                topics.remove(topic)
        return topics, lags


class _TopicReader:
    """A topic's records so far."""

    def __init__(
        self,
        client: Client,
        topic: str,
        partition: int | None,
        committed: bool,
        since_ms: int | None,
        limit: ReadLimit,
        decoder: "Decoder | None",
    ) -> None:
        self.records: list[Record] = []
        self._client = client
        self._topic = topic
        self._partition = partition
        self._committed = committed
        self._since_ms = since_ms
        self._limit = limit
        self._decoder = decoder
        self._offsets: dict[int, int] = {}
        self._size_bytes = 0

    async def catch_up(self, *, may_be_absent: bool) -> None:
        topic, partition = self._topic, self._partition
        try:
            bounds = await self._client.offset_ranges(topic, committed=self._committed)
        except ApiError as error:
            if may_be_absent and error.code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION:
                return
            raise
        if partition is not None:
            if partition not in bounds:
                message = f"Topic {topic!r} has no partition {partition}."
                raise ApiError(ErrorCode.UNKNOWN_TOPIC_OR_PARTITION, message)
            bounds = {partition: bounds[partition]}
        if self._since_ms is not None and (new := [i for i in bounds if i not in self._offsets]):
            self._offsets |= await self._client.offsets_at(
                topic, Time(self._since_ms), new, committed=self._committed
            )
        for index, offsets in bounds.items():
            while (offset := max(self._offsets.get(index, 0), offsets.start)) < offsets.stop:
                page = await self._client.read(
                    topic, index, offset, limit=_PAGE_RECORDS, committed=self._committed
                )
                records, done = page.records, 0
                while done < len(records):
                    decoder = self._decoder
                    some = await decoder.decode_some(records, done) if decoder else records
                    self._keep(some)
                    done += len(some)
                    self._offsets[index] = some[-1].offset + 1  # A check may be cancelled.
                self._offsets[index] = page.next_offset
                if page.next_offset <= offset:
                    break

    def _keep(self, records: Sequence[Record]) -> None:
        limit = self._limit
        if self._since_ms is not None:  # Producers' timestamps need not be in order.
            records = [record for record in records if record.timestamp >= self._since_ms]
        self.records += records
        self._size_bytes += sum(record.size for record in records)
        if len(self.records) > limit.records or self._size_bytes > limit.size_bytes:
            limits = f"{limit.records} records", f"{limit.size_bytes} bytes"
            passed = limits[self._size_bytes > limit.size_bytes]
            message = f"Topic {self._topic!r} has over {passed}: {limit.remedy}."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
