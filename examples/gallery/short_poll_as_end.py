"""A job exports a topic page by page. It takes a short page for the last, and stops early."""

from aiokafka import AIOKafkaConsumer, TopicPartition

PAGE = 10
PARTITION = TopicPartition("customers", 0)


async def buggy(servers: str) -> list[bytes]:
    rows: list[bytes] = []
    async with _consumer(servers) as consumer:
        consumer.assign([PARTITION])
        while True:
            page = await _next_page(consumer)
            rows += page
            if len(page) < PAGE:  # BUG: a poll may return fewer records than there are.
                return rows


async def fixed(servers: str) -> list[bytes]:
    rows: list[bytes] = []
    async with _consumer(servers) as consumer:
        consumer.assign([PARTITION])
        end = (await consumer.end_offsets([PARTITION]))[PARTITION]
        while await consumer.position(PARTITION) < end:
            rows += await _next_page(consumer)
        return rows


def _consumer(servers: str) -> AIOKafkaConsumer:
    return AIOKafkaConsumer(bootstrap_servers=servers, auto_offset_reset="earliest")


async def _next_page(consumer: AIOKafkaConsumer) -> list[bytes]:
    polled = await consumer.getmany(timeout_ms=5000, max_records=PAGE)
    return [each.value for each in polled.get(PARTITION, [])]
