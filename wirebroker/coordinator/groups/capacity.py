"""Limits on the state that clients can create in one shard. Kafka has no such limits."""

import logging
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode

logger = logging.getLogger("wirebroker.coordinator")


class GroupLimits(NamedTuple):
    """All but `group_size` apply per partition of the offsets topic."""

    groups: int = 10_000
    offsets: int = 500_000  # Committed, or pending in a transaction.
    group_size: int = 10_000  # Members, including pending members.
    member_bytes: int = 64 * 1024 * 1024  # Member ids and metadata, plus 1 KiB per member.
    # Partitions, counted once each in a target assignment, in a current assignment, and in a share
    # group's state partition metadata.
    assigned: int = 500_000


class ShardCapacity:
    def __init__(self, limits: GroupLimits) -> None:
        self.member_bytes = 0
        self.assigned = 0
        self._limits = limits
        self._reported: set[str] = set()

    def check_groups(self, count: int) -> None:
        if count > self._limits.groups:
            raise self._limit_error(ErrorCode.POLICY_VIOLATION, f"{self._limits.groups} groups")

    def offsets_fit(self, count: int) -> bool:
        return count <= self._limits.offsets

    def check_offsets(self, count: int) -> None:
        if not self.offsets_fit(count):
            raise self._limit_error(ErrorCode.POLICY_VIOLATION, f"{self._limits.offsets} offsets")

    def check_group_size(self, count: int) -> None:
        if count > self._limits.group_size:
            limit = f"{self._limits.group_size} members of one group"
            raise self._limit_error(ErrorCode.GROUP_MAX_SIZE_REACHED, limit)

    def check_member_bytes(self, added: int) -> None:
        if added > 0 and self.member_bytes + added > self._limits.member_bytes:
            limit = f"{self._limits.member_bytes} bytes of members and their metadata"
            raise self._limit_error(ErrorCode.GROUP_MAX_SIZE_REACHED, limit)

    def check_assigned(self, added: int) -> None:
        if added > 0 and self.assigned + added > self._limits.assigned:
            limit = (
                f"{self._limits.assigned // 2} partitions assigned to consumer groups, "
                f"or {self._limits.assigned // 3} to share groups"
            )
            raise self._limit_error(ErrorCode.GROUP_MAX_SIZE_REACHED, limit)

    def _limit_error(self, code: ErrorCode, limit: str) -> ApiError:
        """These responses have no error message field, so the cause is logged, once per limit."""
        message = f"A partition of __consumer_offsets holds at most {limit}."
        if limit not in self._reported:
            self._reported.add(limit)
            logger.warning("%s Requests past this limit fail with %s.", message, code.name)
        return ApiError(code, message)
