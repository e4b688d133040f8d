"""When the broker makes a new assignment, whatever the kind of group."""

import logging
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import TopicImage
from wirebroker.protocol.primitives import MalformedMessage

logger = logging.getLogger("wirebroker.coordinator")

NEVER_MS = 0  # As the time of a group's last assignment.
_RECORD_FRAMING_BYTES = 16
_USABLE_SHARE = 0.9  # Of a batch. The rest is for its header, and for error in the estimate.


def hash_of(topics: Iterable[TopicImage]) -> int:
    """Of all that the assignors know of them, so that a change shows even after a restart."""
    facts = b"".join(topic.id + len(topic.partitions).to_bytes(4) for topic in topics)
    return int.from_bytes(blake2b(facts, digest_size=8).digest(), signed=True) if facts else 0


def is_too_soon(assigned_ms: int, now_ms: int, interval_ms: int) -> bool:
    """Members that come and go within the interval cost one assignment between them."""
    # A time in the future comes from another broker's clock, and is not waited for.
    return assigned_ms != NEVER_MS and 0 <= now_ms - assigned_ms < interval_ms


class AssignmentSizeCheck:
    """Holds back an assignment that one batch cannot hold, or it would fail every heartbeat.

    It is soft state of one group, so that such an assignment is not made again and again.
    """

    def __init__(self, group_id: str) -> None:
        self._group_id = group_id
        self._refused: tuple[int, int] | None = None  # The group's epoch, and the limit.

    def has_refused(self, context: GroupContext, epoch: int) -> bool:
        return self._refused is not None and self._refused == (epoch, context.max_batch_bytes)

    def admits(
        self,
        context: GroupContext,
        epoch: int,
        targets: Sequence[CoordinatorRecord],
        beside: Sequence[CoordinatorRecord] = (),
        progress: Sequence[CoordinatorRecord] = (),
    ) -> bool:
        """`beside` go into the same batch. `progress` is the sender's, which may be rewritten."""
        limit_bytes = context.max_batch_bytes
        room_bytes = limit_bytes * _USABLE_SHARE
        sizes = _sizes(targets, room_bytes)
        # A member's step towards its target goes with it, and has an epoch for each partition.
        step_bytes = 2 * max(sizes)
        if sum(sizes) + step_bytes <= room_bytes:
            step_bytes = max([step_bytes, *_sizes(progress, room_bytes)])
            return sum(sizes) + step_bytes + sum(_sizes(beside, room_bytes)) <= room_bytes
        if not beside:  # Or the epoch may never be stored, and its number be used again.
            self._refused = epoch, limit_bytes
            logger.warning(
                "Group %r keeps its last assignment: the next does not fit in %d bytes. "
                "Raise max.message.bytes of __consumer_offsets.",
                *(self._group_id[:300], limit_bytes),
            )
        return False


def _sizes(records: Iterable[CoordinatorRecord], room_bytes: float) -> list[int]:
    """Only until they are past the room, since every key repeats ids that may be long."""
    sizes = []
    for record in records:
        try:
            key, value = RecordSerde.encode(record)
        except MalformedMessage:  # The write is refused, and names the cause.
            key, value = b"", None
        sizes.append(_RECORD_FRAMING_BYTES + len(key) + len(value or b""))
        room_bytes -= sizes[-1]
        if room_bytes < 0:
            break
    return sizes
