"""Writing, reading and searching records, and the transactions that hold some back."""

from typing import Annotated, Literal

from wirebroker.client.models import NewRecord, Position, Record, Transaction
from wirebroker.devtools.control.waits import ReadLimit
from wirebroker.devtools.web.json_schema import Between
from wirebroker.devtools.web.operations import Site, WaitSeconds
from wirebroker.devtools.web.search import Cursor, Findings, Query, search_topic

_MOST_READ_RECORDS = 10_000
_MOST_READ_BYTES = 16 * 1024 * 1024


async def produce(site: Site, topic: str, records: list[NewRecord]) -> list[Position]:
    """Write records. The reply comes once all in-sync replicas have them."""
    return await site.controls.client.produce(topic, records)


async def read(
    site: Site,
    topic: str,
    partition: int | None = None,
    committed: bool = True,
    count: Annotated[int, Between(0, _MOST_READ_RECORDS)] = 0,
    timeout_s: WaitSeconds = 10,
) -> list[Record]:
    """All of a topic's records, once there are at least `count`.

    They come by partition, then by offset. Over 10,000 records or 16 MiB are refused: the search
    operation pages through any number.
    """
    most = ReadLimit(_MOST_READ_RECORDS, _MOST_READ_BYTES, "page through it with its search")
    return await site.controls.waits.for_records(
        topic, partition, committed, count, timeout_s, most, site.disconnected
    )


async def search(
    site: Site,
    topic: str,
    text: str = "",
    partition: int | None = None,
    order: Literal["newest", "oldest"] = "newest",
    committed: bool = False,
    start: Cursor | None = None,
    stop: Cursor | None = None,
    limit: Annotated[int, Between(1, 1000)] = 50,
) -> Findings:
    """One page of the records that hold `text` in their key, value or headers, in any case.

    Partitions are merged by timestamp. One call reads only a stretch of a large topic, so a page
    may be short or empty: pass `next` as `start` until it is null. A cursor such as "0:15,1:7"
    names the place just before offset 15 of partition 0 and offset 7 of partition 1. With `start`,
    only the partitions that it names are read. To get only what has come since, pass `ends` as
    `stop`. Partitions without a leader are left out, and listed in `unavailable`.
    """
    query = Query(text, partition, order == "newest", committed, start, stop, limit)
    return await search_topic(site.controls.client, topic, query)


async def open_transactions(site: Site) -> list[Transaction]:
    """The transactions that have begun and not ended."""
    return await site.controls.client.transactions()
