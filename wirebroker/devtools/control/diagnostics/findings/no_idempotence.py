"""A producer's retries can duplicate and reorder records. librdkafka's do by default."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for (_, topic), writes in evidence.seen.writes.items():
        if writes.plain_batches:
            message = (
                f"It wrote to {topic} without a producer id, so its retries can store a record "
                "twice or out of order. Set enable.idempotence=true."
            )
            yield writes.client_id, message
