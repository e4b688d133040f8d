"""Records what consumers were sent, and what their groups have committed."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control.client_ids import family_of
from wirebroker.devtools.control.diagnostics.bounded import BoundedDict, OffsetRanges
from wirebroker.devtools.control.diagnostics.connections import ClientConnection, Connections
from wirebroker.devtools.control.diagnostics.observations import (
    MAX_PARTITIONS,
    Commit,
    Observations,
    Reads,
    Rereads,
    Skip,
)
from wirebroker.devtools.control.diagnostics.transaction_history import BlockedReader, Place
from wirebroker.devtools.control.interceptor import OnReply
from wirebroker.devtools.control.request_log import KEPT_CHARACTERS
from wirebroker.host.disk import FileRegion
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages import fetch, offset_commit, offset_fetch, txn_offset_commit
from wirebroker.protocol.schema import Message
from wirebroker.records.batch import HEADER_BYTES, read_header

CommitRequest = offset_commit.Request | txn_offset_commit.Request
LogRange = Callable[[Place], range | None]  # None unless its leader is in this process.

_MAX_READ_BYTES = 16 * 1024  # Of a reply whose last offset is looked for.


class _Start(NamedTuple):
    """A consumer's first fetch of a partition."""

    offset: int
    connection: ClientConnection


class ConsumeRecorder:
    def __init__(self, seen: Observations, connections: Connections, log_range: LogRange) -> None:
        self._seen = seen
        self._connections = connections
        self._log_range = log_range
        # By the group whose offset it had looked up. One that looked up none has only its id.
        self._starts = BoundedDict[tuple[str, Place], _Start](MAX_PARTITIONS)
        self._starts_by_client = BoundedDict[tuple[str, Place], _Start](MAX_PARTITIONS)

    def on_fetch(self, context: RequestContext, request: fetch.Request) -> OnReply:
        connection = self._connections.of(context, "consumer")
        if len(positions := connection.positions) > MAX_PARTITIONS:
            positions.clear()
            connection.unconfirmed.clear()
        for topic in request.topics:
            for each in topic.partitions:
                key = topic.topic or topic.topic_id, each.partition
                positions[key] = offset = each.fetch_offset
                if unconfirmed := connection.unconfirmed.pop(key, None):
                    reads, most, is_committed = unconfirmed
                    if most.start < offset <= most.stop:
                        reads.confirm(range(most.start, offset), is_committed=is_committed)
        return partial(self._on_fetched, context, connection, bool(request.isolation_level))

    def _on_fetched(
        self,
        context: RequestContext,
        client: ClientConnection,
        is_committed: bool,
        reply: Message | None,
        is_delivered: bool,
    ) -> None:
        client.last_ms = context.broker.host.monotonic_ms()
        if not (is_delivered and isinstance(reply, fetch.Response)):
            client.was_dropped = True
            return
        for topic in reply.responses:
            key = topic.topic or topic.topic_id
            for data in topic.partitions:
                index = data.partition_index
                if data.error_code or not (place := _place(context.image, key, index)):
                    continue
                start = client.positions.get((key, index), 0)
                end = data.last_stable_offset if is_committed else data.high_watermark
                if end < data.high_watermark:
                    for transaction in self._seen.transactions.open_by_place.get(
                        place, {}
                    ).values():
                        transaction.blocked = BlockedReader(client.client_id, place, end)
                reads = self._reads(place, client.client_id)
                if data.records:
                    known_end = _end_of(data.records, start, end)
                    sent = range(start, end if known_end is None else known_end)
                    self._on_sent(client, place, reads, sent)
                    reads.confirm(
                        sent[:1] if known_end is None else sent, is_committed=is_committed
                    )
                    if known_end is None:
                        client.unconfirmed[key, index] = reads, sent, is_committed
                self._note_start(client, place, reads, start)

    def _note_start(
        self, client: ClientConnection, place: Place, reads: Reads, offset: int
    ) -> None:
        if reads.resuming_group is not None:
            self._starts.put((reads.resuming_group, place), _Start(offset, client))
            reads.resuming_group = None
        known = self._starts_by_client.get((client.client_id, place))
        if known is None or known.connection is not client:
            self._starts_by_client.put((client.client_id, place), _Start(offset, client))

    def _on_sent(self, client: ClientConnection, place: Place, reads: Reads, sent: range) -> None:
        seen = self._seen
        if reads.resuming_group is not None:
            commit = seen.commits.get((reads.resuming_group, place))
            if commit and commit.offset in (sent.start, -1):
                commit.restarts += 1
        elif sent.start < reads.sent.end:
            count = client.rereads.put(
                (place, sent.start), client.rereads.get((place, sent.start), 0) + 1
            )
            if (known := seen.rereads.get((place, client.family))) is None or count > known.count:
                seen.rereads.put(
                    (place, client.family), Rereads(client.client_id, sent.start, count)
                )
        reads.last_ms = seen.clock.wall_ms()
        reads.sent.add(sent.start, sent.stop)
        if (by_any := seen.all_reads.get(place)) is None:
            by_any = seen.all_reads.put(place, OffsetRanges(may_grow=True))
        by_any.add(sent.start, sent.stop)

    def _reads(self, place: Place, client_id: str) -> Reads:
        every = self._seen.reads
        return every.get((place, client_id)) or every.put((place, client_id), Reads())

    def on_offset_fetch(self, context: RequestContext, request: offset_fetch.Request) -> OnReply:
        def on_reply(reply: Message | None, is_delivered: bool) -> None:
            if not (is_delivered and isinstance(reply, offset_fetch.Response)):
                return
            client_id, every = context.client_id[:KEPT_CHARACTERS], self._seen.commits
            by_group: list[tuple[str, Any]] = [
                (each.group_id, each.topics) for each in reply.groups
            ]
            for group, topics in by_group or [(request.group_id, reply.topics)]:
                for place, each in _partitions(context.image, topics):
                    if not each.error_code:
                        known, offset = every.get((group, place)), each.committed_offset
                        if known is None or known.offset != offset:
                            now_ms = self._seen.clock.wall_ms()
                            every.put((group, place), Commit(client_id, offset, now_ms))
                        self._reads(place, client_id).resuming_group = group

        return on_reply

    def on_commit(self, context: RequestContext, request: CommitRequest) -> OnReply:
        def on_reply(reply: Message | None, is_delivered: bool) -> None:
            if isinstance(reply, offset_commit.Response | txn_offset_commit.Response):
                results = _partitions(context.image, reply.topics)
                stored = {place for place, each in results if not each.error_code}
                for place, each in _partitions(context.image, request.topics):
                    if place in stored:
                        client_id = context.client_id[:KEPT_CHARACTERS]
                        self._on_committed(request, client_id, place, each.committed_offset)

        return on_reply

    def _on_committed(
        self, request: CommitRequest, client_id: str, place: Place, offset: int
    ) -> None:
        seen, key = self._seen, (request.group_id, place)
        before = seen.commits.get(key)
        if before and before.offset == offset:
            before.client_id = client_id
            before.repeats += 1
            return
        if skipped := self._skipped(
            request, client_id, place, before.offset if before else -1, offset
        ):
            seen.skips.put(key, Skip(client_id, offset, skipped))
        seen.commits.put(key, Commit(client_id, offset, seen.clock.wall_ms()))
        seen.rereads.pop((place, family_of(client_id)), None)

    def _skipped(
        self, request: CommitRequest, client_id: str, place: Place, previous: int, offset: int
    ) -> range | None:
        seen, held = self._seen, self._log_range(place)
        if held is None or seen.reads.has_forgotten:
            return None
        sent = (seen.reads.get((place, client_id)) or Reads()).sent
        start = self._starts.get((request.group_id, place))
        start = start or self._starts_by_client.get((client_id, place))
        if isinstance(request, txn_offset_commit.Request):  # The producer commits for a consumer.
            sent = seen.all_reads.get(place, sent)
        elif request.generation_id_or_member_epoch < 0 and (
            start is None or start.connection.is_closed
        ):
            return None  # An admin client resets offsets this way.
        if previous < 0:  # auto.offset.reset has decided where it begins.
            previous = held.stop if start is None else start.offset
        return sent.first_gap(range(max(previous, held.start), offset))


def _place(image: MetadataImage, key: str | bytes, index: int) -> Place | None:
    topic = image.topics.get(key if isinstance(key, str) else image.topic_names.get(key, ""))
    return (topic.name, index, topic.id) if topic else None


def _partitions(image: MetadataImage, topics: Any) -> Iterator[tuple[Place, Any]]:
    for topic in topics:
        key = topic.name or getattr(topic, "topic_id", "")
        for each in topic.partitions:
            if place := _place(image, key, each.partition_index):
                yield place, each


def _end_of(records: Any, start: int, limit: int) -> int | None:
    """The offset after the last record. None for a large reply, which is not read."""
    if limit - start == 1:
        return limit
    if len(records) > _MAX_READ_BYTES:
        return None
    try:
        rest = memoryview(records.read() if isinstance(records, FileRegion) else records)
    except OSError:
        return None
    while len(rest) >= HEADER_BYTES and HEADER_BYTES <= (header := read_header(rest)).size <= len(
        rest
    ):
        start, rest = header.last_offset + 1, rest[header.size :]
    return start
