"""When the broker makes a new assignment, whatever the kind of group."""

from collections.abc import Iterable
from hashlib import blake2b

from wirebroker.cluster.image import Topic

NEVER_MS = 0  # As the time of a group's last assignment.


def hash_of(topics: Iterable[Topic]) -> int:
    """Of all that the assignors know of them, so that a change shows even after a restart."""
    facts = b"".join(topic.id + len(topic.partitions).to_bytes(4) for topic in topics)
    return int.from_bytes(blake2b(facts, digest_size=8).digest(), signed=True) if facts else 0


def is_too_soon(assigned_ms: int, now_ms: int, interval_ms: int) -> bool:
    """Members that come and go within the interval cost one assignment between them."""
    # A time in the future comes from another broker's clock, and is not waited for.
    return assigned_ms != NEVER_MS and 0 <= now_ms - assigned_ms < interval_ms
