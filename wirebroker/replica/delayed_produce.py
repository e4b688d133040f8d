"""Appends whose replies are held until the high watermark has passed them."""

from collections.abc import Sequence
from typing import NamedTuple

from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.replica.partition import LogAppendInfo, Partition


class DelayedProduce(NamedTuple):
    replica: Partition
    appended: LogAppendInfo
    needs_only_sync: bool = False  # The leader's own, for acks=1 under flush.messages.

    def _is_done(self) -> bool:
        log = self.replica.log
        return self.replica.has_committed(self.appended) or (
            self.needs_only_sync
            and (log.synced_offset >= self.appended.end_offset or not log.is_sync_due)
        )

    def is_decided(self) -> bool:
        try:
            return self._is_done()
        except ApiError:
            return True  # `check` says how.

    def check(self) -> None:
        """After the wait. A time-out is not a refusal: the records may yet commit."""
        if not self._is_done():
            message = f"{self.replica.log.partition} has the records, but has not committed them."
            raise ApiError(ErrorCode.REQUEST_TIMED_OUT, message)


def all_decided(commits: Sequence[DelayedProduce]) -> Condition:
    return Condition(
        lambda: all(commit.is_decided() for commit in commits),
        [commit.replica.changed for commit in commits],
    )
