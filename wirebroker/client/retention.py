"""Whether a record is so old that retention may delete it as soon as it is written."""

from collections.abc import Mapping

from wirebroker.config.values import split_list

RETENTION_WARNING = (
    "this record is older than retention.ms, so it may be deleted at once. "
    "Give timestamps in milliseconds, or set retention.ms to -1"
)


def oldest_retained_ms(settings: Mapping[str, str | None], now_ms: int) -> int:
    """The least timestamp that a topic with these settings retains; 0 if it retains any."""
    retention_ms = int(settings.get("retention.ms") or -1)
    deletes = "delete" in split_list(settings.get("cleanup.policy") or "")
    keeps_timestamps = settings.get("message.timestamp.type") != "LogAppendTime"
    return (
        max(now_ms - retention_ms, 0) if deletes and keeps_timestamps and retention_ms >= 0 else 0
    )


def describe_deleted(topic: str, partition: int, offsets: range) -> str:
    return (
        f"Offsets {offsets.start} to {offsets.stop - 1} of {topic}-{partition} were deleted "
        "before they could be read, so they are left out."
    )
