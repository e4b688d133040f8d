"""Operations that produce, read and search records."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

from wirebroker.client.log_positions import parse_time
from wirebroker.client.models import Encoding, NewRecord, Position, Record, Transaction
from wirebroker.client.partitioner import Partitioner
from wirebroker.devtools.control.operation import Between, OperationContext, WaitSeconds, operation
from wirebroker.devtools.control.record_filter import RecordFilter
from wirebroker.devtools.control.search import Cursor, Findings, Query, search_topic
from wirebroker.devtools.control.waits import ReadLimit
from wirebroker.protocol.errors import ApiError, ErrorCode

if TYPE_CHECKING:
    from wirebroker.schema_registry.serde.decoder import Decoder

HTTP_READ_LIMIT = ReadLimit(10_000, 16 * 1024 * 1024, "page through it with its search")


@operation("GET", "/api/topics/{topic}/records")
async def read(
    context: OperationContext,
    topic: str,
    partition: int | None = None,
    *,
    committed: bool = True,
    since: str | None = None,
    count: Annotated[int, Between(0, HTTP_READ_LIMIT.records)] = 0,
    timeout_s: WaitSeconds = 10,
) -> list[Record]:
    """All of a topic's records, once there are at least `count`.

    They come by partition, then by offset. `since` leaves out those before a time: milliseconds
    since 1970, a time with its zone, or an age such as "15m". Over HTTP, more than 10,000 records
    or 16 MiB are refused: the search operation pages through any number. With a schema registry,
    a record that carries a schema id also has `decoded` and `decoded_key`.
    """
    context.brokers.any()  # With none running, there is nothing to wait for.
    since_ms = None if since is None else parse_time(since, context.client.wall_ms())
    return await context.controls.waits.for_records(
        topic,
        partition,
        committed,
        since_ms,
        count,
        timeout_s,
        context.read_limit,
        context.disconnected,
        _decoder(context),
    )


@operation("POST", "/api/topics/{topic}/records")
async def produce(
    context: OperationContext,
    topic: str,
    records: list[NewRecord],
    partitioner: Partitioner = "murmur2",
    cancel_on_disconnect: bool = False,
    subject: str | None = None,
    key_subject: str | None = None,
    version: int | None = None,
    message: str | None = None,
) -> list[Position]:
    """Produce records, with acks=all.

    A key picks the partition as Java's producer does, or with "crc32" as librdkafka does. With
    `cancel_on_disconnect`, nothing more is sent to a leader once the caller has gone.

    With `subject`, each value is JSON to be encoded under that subject's latest schema, or under
    `version`. `message` picks one of a Protobuf schema's. `key_subject` does the same for keys.
    """
    if (encoding := Encoding(subject, key_subject, version, message)) != Encoding():
        records = await context.controls.require_registry().encode(records, encoding)
    send = partial(context.client.produce, topic, records, partitioner)
    return await context.cancellable(cancel_on_disconnect, send)


@operation("POST", "/api/topics/{topic}/search", is_query=True)
async def search(
    context: OperationContext,
    topic: str,
    text: str = "",
    partition: int | None = None,
    order: Literal["newest", "oldest"] = "newest",
    committed: bool = False,
    start: Cursor | None = None,
    stop: Cursor | None = None,
    limit: Annotated[int, Between(1, 1000)] = 50,
    fields: dict[str, str] | None = None,
    start_time: str | None = None,
) -> Findings:
    """One page of the records that hold `text` in their key, value or headers, in any case.

    Partitions are merged by timestamp. One call reads only part of a large topic, so a page may
    be short or empty: pass `next` as `start` until it is null. A cursor such as "0:15,1:7" is the
    position just before offset 15 of partition 0 and offset 7 of partition 1. With `start`, only
    the partitions that it names are read. To get only newer records, pass `ends` as `stop`.
    Partitions without a leader are left out, and listed in `unavailable`.

    A record that the schema registry can decode is searched as its JSON. `fields` maps paths in a
    JSON value, such as "order.status", to what they must equal.
    `start_time` is in place of `start`: each partition's first record at or after that time.
    """
    if start and start_time is not None:
        raise ApiError(ErrorCode.INVALID_REQUEST, "Give `start` or `start_time`, not both.")
    start_ms = None if start_time is None else parse_time(start_time, context.client.wall_ms())
    wanted = RecordFilter(text, fields or {})
    query = Query(wanted, partition, order == "newest", committed, start, start_ms, stop, limit)
    return await search_topic(context.client, topic, query, _decoder(context))


@operation("GET", "/api/transactions")
async def open_transactions(context: OperationContext) -> list[Transaction]:
    """The transactions that have begun and not ended."""
    return await context.client.transactions()


@operation("POST", "/api/transactions/abort")
async def abort_transaction(context: OperationContext, transactional_id: str) -> None:
    """Abort an open transaction, and fence its producer."""
    await context.client.abort_transaction(transactional_id)


def _decoder(context: OperationContext) -> "Decoder | None":
    registry = context.controls.registry
    return registry.new_decoder() if registry else None
