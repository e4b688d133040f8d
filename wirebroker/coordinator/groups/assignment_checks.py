"""Checks on whether to compute and store a new target assignment, shared by the group types."""

import logging
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from wirebroker.coordinator.groups.context import GroupContext
from wirebroker.coordinator.serde import RecordSerde
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.metadata.image import TopicImage
from wirebroker.protocol.primitives import MalformedMessage

logger = logging.getLogger("wirebroker.coordinator")

NEVER_MS = 0  # The assignment timestamp of a group that has no assignment yet.
_RECORD_FRAMING_BYTES = 16
_USABLE_FRACTION = 0.9  # Of a batch. The rest covers its header and estimation error.


def compute_metadata_hash(topics: Iterable[TopicImage]) -> int:
    """Hash the topic ids and partition counts, so that a change is detected after a restart."""
    data = b"".join(topic.id + len(topic.partitions).to_bytes(4) for topic in topics)
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True) if data else 0


def in_assignment_interval(assigned_ms: int, now_ms: int, interval_ms: int) -> bool:
    """Whether to delay the next assignment, so that one covers several membership changes."""
    # A timestamp in the future came from another broker's clock, so it causes no delay.
    return assigned_ms != NEVER_MS and 0 <= now_ms - assigned_ms < interval_ms


class AssignmentSizeCheck:
    """Rejects a target assignment too large for one batch, which would fail every heartbeat.

    It is soft state of one group. It remembers a rejection, so the assignment is not recomputed.
    """

    def __init__(self, group_id: str) -> None:
        self._group_id = group_id
        self._rejected: tuple[int, int] | None = None  # The group epoch and the size limit.

    def has_rejected(self, context: GroupContext, epoch: int) -> bool:
        return self._rejected is not None and self._rejected == (epoch, context.max_batch_bytes)

    def fits(
        self,
        context: GroupContext,
        epoch: int,
        targets: Sequence[CoordinatorRecord],
        other_records: Sequence[CoordinatorRecord] = (),
        current_assignments: Sequence[CoordinatorRecord] = (),
    ) -> bool:
        """Whether `targets` fit in one batch with `other_records`.

        `current_assignments` is the sender's current assignment, which the batch may rewrite.
        """
        limit_bytes = context.max_batch_bytes
        budget_bytes = limit_bytes * _USABLE_FRACTION
        sizes = _sizes(targets, budget_bytes)
        # The sender's new current assignment is in the same batch, with an epoch per partition.
        current_bytes = 2 * max(sizes)
        if sum(sizes) + current_bytes <= budget_bytes:
            current_bytes = max([current_bytes, *_sizes(current_assignments, budget_bytes)])
            return (
                sum(sizes) + current_bytes + sum(_sizes(other_records, budget_bytes))
                <= budget_bytes
            )
        if not other_records:  # Otherwise this epoch may never be stored, and its number reused.
            self._rejected = epoch, limit_bytes
            logger.warning(
                "Group %r keeps its target assignment: the new one does not fit in %d bytes. "
                "Raise max.message.bytes of __consumer_offsets.",
                *(self._group_id[:300], limit_bytes),
            )
        return False


def _sizes(records: Iterable[CoordinatorRecord], budget_bytes: float) -> list[int]:
    """Encoded record sizes, stopping once past the budget: every key repeats possibly long ids."""
    sizes = []
    for record in records:
        try:
            key, value = RecordSerde.encode(record)
        except MalformedMessage:  # The append will fail with an error that names the cause.
            key, value = b"", None
        sizes.append(_RECORD_FRAMING_BYTES + len(key) + len(value or b""))
        budget_bytes -= sizes[-1]
        if budget_bytes < 0:
            break
    return sizes
