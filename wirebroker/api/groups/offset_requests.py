"""Shared by the requests that change offsets: only existing partitions reach the coordinator."""

from collections.abc import Iterable, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from wirebroker.api.request_context import RequestContext
from wirebroker.coordinator.groups.offsets import NO_EXPIRY
from wirebroker.coordinator.groups.shard import Commits
from wirebroker.metadata.image import TopicImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.group_records import OffsetCommitValue
from wirebroker.protocol.topics import TopicPartition
from wirebroker.security.resources import AclOperation, Resource


class _Partition(Protocol):
    partition_index: int


class _Commit(_Partition, Protocol):
    committed_offset: int
    committed_leader_epoch: int
    committed_metadata: str | None


PartitionT = TypeVar("PartitionT", bound=_Partition)
CommitT = TypeVar("CommitT", bound=_Commit)


class TopicResult(NamedTuple):
    name: str
    id: bytes
    codes: list[tuple[int, ErrorCode]]  # Partition index and error code.


class PartitionValidation(Generic[PartitionT]):
    def __init__(
        self,
        context: RequestContext,
        topics: Iterable[tuple[str, bytes, Sequence[PartitionT]]],
        denial: ApiError | None = None,
        *,
        by_id: bool,
    ) -> None:
        """A `denial` of the whole request is reported for every partition."""
        image = context.image
        self.valid: list[tuple[TopicImage, list[PartitionT]]] = []
        self._failed: list[TopicResult] = []
        for name, topic_id, requested in topics:
            if denial:
                self._add_error(name, topic_id, requested, denial.code)
                continue
            try:
                topic_name = image.topic_name(topic_id) if by_id else name
                context.authorize(AclOperation.READ, Resource.topic(topic_name))
                topic = image.topic(topic_name)
            except ApiError as error:
                self._add_error(name, topic_id, requested, error.code)
                continue
            indexes = range(len(topic.partitions))
            known = [each for each in requested if each.partition_index in indexes]
            if known:
                self.valid.append((topic, known))
            if len(known) < len(requested):
                unknown = [each for each in requested if each.partition_index not in indexes]
                self._add_error(topic.name, topic.id, unknown, ErrorCode.UNKNOWN_TOPIC_OR_PARTITION)

    def _add_error(
        self, name: str, topic_id: bytes, requested: Sequence[PartitionT], code: ErrorCode
    ) -> None:
        codes = [(each.partition_index, code) for each in requested]
        self._failed.append(TopicResult(name, topic_id, codes))

    def results(self, codes: Iterable[ErrorCode]) -> list[TopicResult]:
        """Merge in `codes`, one per valid partition. As in Kafka, the invalid ones come first."""
        remaining = iter(codes)
        served = [
            TopicResult(
                topic.name, topic.id, [(p.partition_index, next(remaining)) for p in requested]
            )
            for topic, requested in self.valid
        ]
        if not self._failed:
            return served
        merged: dict[tuple[str, bytes], TopicResult] = {}
        for name, topic_id, results in self._failed + served:
            merged.setdefault((name, topic_id), TopicResult(name, topic_id, [])).codes.extend(
                results
            )
        return list(merged.values())


def to_commits(
    validation: PartitionValidation[CommitT], now_ms: int, expiry_ms: int = NO_EXPIRY
) -> Commits:
    return [
        (
            TopicPartition(topic.name, each.partition_index),
            OffsetCommitValue(
                each.committed_offset,
                each.committed_leader_epoch,
                each.committed_metadata or "",
                now_ms,
                expiry_ms,
                topic.id,
            ),
        )
        for topic, requested in validation.valid
        for each in requested
    ]


def code_for_absent_group(*, knows_group_not_found: bool) -> ErrorCode:
    """A share group is GROUP_ID_NOT_FOUND at every version, as in Kafka."""
    return ErrorCode.GROUP_ID_NOT_FOUND if knows_group_not_found else ErrorCode.ILLEGAL_GENERATION


def commit_error_code(code: ErrorCode) -> ErrorCode:
    if code in (ErrorCode.MESSAGE_TOO_LARGE, ErrorCode.RECORD_LIST_TOO_LARGE):
        return ErrorCode.INVALID_COMMIT_OFFSET_SIZE
    return code
