"""Parses a StreamsGroupHeartbeat request, with the validation that needs no group state."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeVar

from wirebroker.coordinator.groups.group import (
    JOIN_EPOCH,
    NO_TIMEOUT,
    STATIC_LEAVE_EPOCH,
    check_not_blank,
)
from wirebroker.coordinator.groups.streams.members import MemberMetadata, TaskOffsets
from wirebroker.coordinator.groups.streams.tasks import Task, Tasks, read_tasks
from wirebroker.coordinator.groups.streams.topology import (
    Topology,
    check_topic_names,
    read_topology,
)
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import streams_group_heartbeat as wire

ValueT = TypeVar("ValueT")


class Heartbeat(NamedTuple):
    """A validated request. A null field is unchanged since the member last sent it."""

    request: wire.Request
    client_id: str
    client_host: str
    topology: Topology | None
    owned: Tasks | None

    @property
    def is_joining(self) -> bool:
        return self.request.member_epoch == JOIN_EPOCH

    def updated_metadata(self, old: MemberMetadata) -> MemberMetadata:
        request, timeout_ms = self.request, self.request.rebalance_timeout_ms
        endpoint = None if self.is_joining else old.endpoint
        if request.user_endpoint:
            endpoint = request.user_endpoint.host, request.user_endpoint.port
        tags = old.tags
        if request.client_tags is not None:
            tags = {tag.key: tag.value for tag in request.client_tags}
            _require(len(tags) == len(request.client_tags), "A client tag is given twice.")
        return MemberMetadata(
            _given_or(request.instance_id, old.instance_id),
            _given_or(request.rack_id, old.rack_id),
            self.client_id,
            self.client_host,
            old.rebalance_timeout_ms if timeout_ms == NO_TIMEOUT else timeout_ms,
            self.topology.epoch if self.topology else old.topology_epoch,
            _given_or(request.process_id, old.process_id),
            endpoint,
            tags,
        )

    def updated_task_offsets(self, old: TaskOffsets) -> TaskOffsets:
        offsets, end_offsets = self.request.task_offsets, self.request.task_end_offsets
        if offsets is None and end_offsets is None:
            return old
        return TaskOffsets(
            old.offsets if offsets is None else _read_offsets(offsets),
            old.end_offsets if end_offsets is None else _read_offsets(end_offsets),
        )

    def check_tasks_exist(self, task_counts: Mapping[str, int]) -> None:
        for listed in _task_lists(self.request):
            for each in listed or ():
                name, count = each.subtopology_id, task_counts.get(each.subtopology_id, 0)
                _require(count > 0, f"The topology has no subtopology {name!r}.")
                _require(
                    all(0 <= partition < count for partition in each.partitions),
                    f"The tasks of subtopology {name!r} are numbered 0 to {count - 1}.",
                )


def read_heartbeat(request: wire.Request, client_id: str, client_host: str) -> Heartbeat:
    given, epoch = request.topology, request.member_epoch
    if given:
        check_topic_names(given)
        _require(
            not any(each.source_topic_regex for each in given.subtopologies),
            "A streams group cannot read topics by pattern: use group.protocol=classic.",
        )
    check_not_blank(
        member_id=request.member_id,
        group_id=request.group_id,
        instance_id=request.instance_id,
        rack_id=request.rack_id,
    )
    lists = _task_lists(request)
    if epoch == JOIN_EPOCH:
        has_timeout = request.rebalance_timeout_ms != NO_TIMEOUT
        _require(has_timeout, "A member that joins must give its rebalance timeout.")
        is_idle = all(each is not None and not each for each in lists)
        _require(is_idle, "A member that joins must send empty task lists.")
    _require(epoch >= STATIC_LEAVE_EPOCH, "A member's epoch is -2 or more.")
    _require(
        epoch != STATIC_LEAVE_EPOCH or request.instance_id is not None,
        "Only a member with an instance id may leave with epoch -2.",
    )
    _require(
        len({each is None for each in lists}) == 1,
        "List the active, standby and warm-up tasks together, or none of them.",
    )
    _require(
        (given is not None) == (epoch == JOIN_EPOCH),
        "A member must send its topology when it joins, and only then.",
    )
    owned = None
    if request.active_tasks is not None:
        owned = Tasks(read_tasks(request.active_tasks), read_tasks(request.standby_tasks or ()))
    topology = read_topology(given) if given else None
    return Heartbeat(request, client_id, client_host, topology, owned)


def _task_lists(request: wire.Request) -> Sequence[Sequence[wire.TaskIds] | None]:
    return request.active_tasks, request.standby_tasks, request.warmup_tasks


def _read_offsets(listed: Sequence[wire.TaskOffset]) -> dict[Task, int]:
    offsets = {Task(each.subtopology_id, each.partition): each.offset for each in listed}
    _require(len(offsets) == len(listed), "The offset of a task is given twice.")
    return offsets


def _given_or(given: ValueT | None, old: ValueT) -> ValueT:
    return old if given is None else given


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
