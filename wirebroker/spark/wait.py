"""`wait_for_query`: waits until a streaming query has processed all that its topics hold."""

import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from wirebroker.client.client import Client
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import TopicPartition
from wirebroker.spark import blocking
from wirebroker.spark.errors import QueryError
from wirebroker.spark.progress import Progress, Source
from wirebroker.spark.session import jvm

if TYPE_CHECKING:
    from pyspark.sql.streaming.query import StreamingQuery

_POLL_S = 0.05
_MAX_SHOWN = 20

_Ranges = Mapping[TopicPartition, range]


class _Lag(NamedTuple):
    partition: TopicPartition
    offset: int
    end: int

    def __str__(self) -> str:
        where = f"it is at {self.offset} in {self.partition}, which ends at {self.end}"
        return f"{where} (lag {self.end - self.offset})"


def wait_for_query(
    query: "StreamingQuery",
    bootstrap_servers: str,
    *,
    timeout_s: float = 60,
    config: Mapping[str, str] | None = None,
) -> None:
    """Until it has processed every record that its topics held when the wait began.

    Raises `QueryError` if the query fails, stops short of that, or is out of time.
    """
    name = f"query {query.name or query.id!r}"
    try:
        _Wait(query, name, blocking.Brokers(bootstrap_servers, config), timeout_s).run()
    except ApiError as error:
        raise QueryError(f"Cannot find the end offsets for {name}: {error.message}") from None


class _Wait:
    def __init__(
        self, query: "StreamingQuery", name: str, brokers: blocking.Brokers, timeout_s: float
    ) -> None:
        self._query = query
        self._name = name
        self._brokers = brokers
        self._timeout_s = timeout_s
        self._deadline = time.monotonic() + timeout_s

    def run(self) -> None:
        is_active, progress = self._poll()
        while progress is None:  # Only a progress report names its topics.
            if not is_active:
                raise QueryError(f"The {self._name} stopped before its first batch.")
            self._pause("it has finished no batch")
            is_active, progress = self._poll()
        if not progress.sources:
            raise QueryError(f"The {self._name} has no Kafka source.")
        ranges = blocking.run(partial(self._brokers.call, partial(_ranges, progress.sources)))
        while lags := _lags(progress.sources, ranges):
            if not is_active:
                unread = blocking.run(partial(self._brokers.call, partial(_with_records, lags)))
                if unread:
                    raise QueryError(f"The {self._name} has stopped: {_listed(unread)}.")
                return
            if time.monotonic() >= self._deadline:
                held = blocking.run(partial(self._brokers.call, partial(_held_back, lags)))
                raise self._timeout(_listed(lags) + held)
            time.sleep(_POLL_S)
            is_active, latest = self._poll()
            progress = latest or progress
        if is_active and progress.is_stateful:
            self._await_watermark(progress.batch_id)

    def _await_watermark(self, batch_id: int) -> None:
        """The windows that a batch closes are written by the next one, which may have no data."""
        idle = threading.Thread(target=self._await_idle, daemon=True)
        idle.start()
        while True:
            is_busy = idle.is_alive()
            _, progress = self._poll()
            # An idle query reports the id of the batch to come, which says as much.
            if not is_busy or (progress and progress.batch_id > batch_id):
                return
            self._pause("it has read everything, but not applied its last watermark")

    def _await_idle(self) -> None:
        from py4j.protocol import Py4JError
        from pyspark.errors import StreamingQueryException

        with suppress(StreamingQueryException, Py4JError):  # `_poll` reports it.
            self._query.processAllAvailable()

    def _poll(self) -> tuple[bool, Progress | None]:
        is_active = self._query.isActive  # First, so that a stopped query's progress is final.
        if failure := self._query.exception():
            cause = str(failure).partition("\n")[0]
            raise QueryError(f"The {self._name} has failed: {cause}") from failure
        reported = self._query.lastProgress
        return is_active, None if reported is None else Progress.of(reported)

    def _pause(self, state: str) -> None:
        if time.monotonic() >= self._deadline:
            raise self._timeout(state)
        time.sleep(_POLL_S)

    def _timeout(self, state: str) -> QueryError:
        return QueryError(
            f"After {self._timeout_s:g} s, {self._name} has not caught up: {state}. "
            f"Its status is {self._query.status['message']!r}."
        )


async def _ranges(sources: Sequence[Source], client: Client) -> list[_Ranges]:
    """For each source. Its offsets lack the topics and partitions added since its last batch."""
    existing = [each.name for each in await client.topics() if not each.is_internal]
    found: list[_Ranges] = []
    for source in sources:
        topics = {each.topic for each in source.offsets}
        if source.strategy == "Subscribe":
            topics |= {*source.argument.split(", ")} & {*existing}
        elif source.strategy == "SubscribePattern":
            # Unlike Kafka's consumer, Spark takes a match anywhere in the name.
            pattern = jvm().java.util.regex.Pattern.compile(source.argument)
            topics = {each for each in existing if pattern.matcher(each).find()}
        ranges = {
            TopicPartition(topic, index): offsets
            for topic in sorted(topics)
            # Not the last stable offset: a commit returns before its markers are written.
            for index, offsets in (await client.offset_ranges(topic, committed=False)).items()
        }
        is_assigned = source.strategy == "Assign"
        found.append({at: ranges[at] for at in ranges if at in source.offsets or not is_assigned})
    return found


def _lags(sources: Sequence[Source], ranges: Sequence[_Ranges]) -> list[_Lag]:
    return [
        _Lag(partition, offset, offsets.stop)
        for source, own in zip(sources, ranges, strict=True)
        for partition, offsets in own.items()
        if (offset := max(source.offsets.get(partition, 0), offsets.start)) < offsets.stop
    ]


async def _with_records(lags: Sequence[_Lag], client: Client) -> list[_Lag]:
    """Those that are behind by more than transaction markers and aborted records."""
    unread = []
    for lag in lags:
        page = await client.read(*lag.partition, lag.offset, limit=1)
        if page.end_offset < lag.end or any(each.offset < lag.end for each in page.records):
            unread.append(lag)
    return unread


async def _held_back(lags: Sequence[_Lag], client: Client) -> str:
    for (topic, index), offset, end in lags[:_MAX_SHOWN]:
        stable = (await client.offset_ranges(topic, [index]))[index].stop
        if offset == stable < end:
            return f"; an open transaction begins at {stable} in {topic}-{index}"
    return ""


def _listed(lags: Sequence[_Lag]) -> str:
    more = [f"it is behind in {len(lags) - _MAX_SHOWN} more"] * (len(lags) > _MAX_SHOWN)
    return "; ".join([*map(str, lags[:_MAX_SHOWN]), *more])
