"""Delayed produce: holds a Produce response until the high watermark passes the append."""

from collections.abc import Sequence
from dataclasses import dataclass

from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.replica.partition import LogAppendInfo, Partition


@dataclass(slots=True)
class DelayedProduce:
    replica: Partition
    append_info: LogAppendInfo
    # For acks=1 with flush.messages: wait only for the leader's flush.
    needs_only_sync: bool = False

    def _is_done(self) -> bool:
        log = self.replica.log
        return self.replica.has_committed(self.append_info) or (
            self.needs_only_sync
            and (log.synced_offset >= self.append_info.end_offset or not log.is_sync_due)
        )

    def can_complete(self) -> bool:
        try:
            return self._is_done()
        except ApiError:
            return True  # `raise_if_failed` reports the error.

    def raise_if_failed(self) -> None:
        """Call after the wait. A timeout is not a rejection: the records may still be committed."""
        if not self._is_done():
            message = f"{self.replica.log.partition} has the records, but has not committed them."
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)


def can_complete_produce(produces: Sequence[DelayedProduce]) -> Condition:
    """The condition on which a delayed produce completes: every append is committed or failed."""
    return Condition(
        lambda: all(map(DelayedProduce.can_complete, produces)),
        [produce.replica.changed for produce in produces],
    )
