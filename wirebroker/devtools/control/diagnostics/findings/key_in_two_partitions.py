"""Two clients send one key to different partitions."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for topic, load in evidence.seen.loads.items():
        if load.split_key:
            key, first, other = load.split_key
            message = (
                f"It sent the key {key!r} to partition {other.partition} of {topic}, and another "
                f"client, {first.client_id!r}, sent it to partition {first.partition}, so that "
                "key's records have no order. Java hashes keys with murmur2, and librdkafka with "
                "CRC32: set partitioner=murmur2_random in librdkafka."
            )
            yield other.client_id, message
