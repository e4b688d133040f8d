"""How much clients can make one shard hold. Kafka has no such bounds."""

import logging
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger("wirebroker.coordinator")


class GroupLimits(NamedTuple):
    """Each but `group_size` is for one partition of the offsets topic."""

    groups: int = 10_000
    offsets: int = 500_000  # Committed, or pending in a transaction.
    group_size: int = 10_000  # Members, and ids that were handed out and not yet used.
    member_bytes: int = 64 * 1024 * 1024  # Their ids and metadata, and 1 KiB each.
    # Partitions: once in a member's target, once in its hands, once in a share group's ledger.
    assigned: int = 500_000


class ShardCapacity:
    def __init__(self, limits: GroupLimits) -> None:
        self.member_bytes = 0
        self.assigned = 0
        self._limits = limits
        self._reported: set[str] = set()

    def check_groups(self, count: int) -> None:
        if count > self._limits.groups:
            raise self._refusal(ErrorCode.POLICY_VIOLATION, f"{self._limits.groups} groups")

    def holds_offsets(self, count: int) -> bool:
        return count <= self._limits.offsets

    def check_offsets(self, count: int) -> None:
        if not self.holds_offsets(count):
            raise self._refusal(ErrorCode.POLICY_VIOLATION, f"{self._limits.offsets} offsets")

    def check_group_size(self, count: int) -> None:
        if count > self._limits.group_size:
            limit = f"{self._limits.group_size} members of one group"
            raise self._refusal(ErrorCode.GROUP_MAX_SIZE_REACHED, limit)

    def check_member_bytes(self, more: int) -> None:
        if more > 0 and self.member_bytes + more > self._limits.member_bytes:
            limit = f"{self._limits.member_bytes} bytes of members and their metadata"
            raise self._refusal(ErrorCode.GROUP_MAX_SIZE_REACHED, limit)

    def check_assigned(self, more: int) -> None:
        if more > 0 and self.assigned + more > self._limits.assigned:
            limit = (
                f"{self._limits.assigned // 2} partitions assigned to consumer groups, "
                f"or {self._limits.assigned // 3} to share groups"
            )
            raise self._refusal(ErrorCode.GROUP_MAX_SIZE_REACHED, limit)

    def _refusal(self, code: ErrorCode, limit: str) -> ApiError:
        """These replies have no field for a message, so the log names the cause, once."""
        message = f"A partition of __consumer_offsets holds at most {limit}."
        if limit not in self._reported:
            self._reported.add(limit)
            logger.warning("%s Requests for more get %s.", message, code.name)
        return ApiError(code, message)
