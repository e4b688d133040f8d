"""A streams group's members, indexed by instance id and by task.

A member's records have separate keys, and compaction can leave them in any order, so none may
depend on another being replayed first.
"""

from collections.abc import Iterator

from wirebroker.coordinator.groups.streams.members import (
    CurrentAssignment,
    MemberMetadata,
    StreamsMember,
    TaskOffsets,
)
from wirebroker.coordinator.groups.streams.tasks import Task


class MemberIndex:
    def __init__(self) -> None:
        self.task_offsets: dict[str, TaskOffsets] = {}
        self._metadata: dict[str, MemberMetadata] = {}
        self._assignments: dict[str, CurrentAssignment] = {}
        self._by_instance: dict[str, str] = {}
        # A member holds a task from its assignment until the member acknowledges its revocation.
        self._active_holders: dict[Task, list[str]] = {}
        self._standby_holders: dict[Task, list[str]] = {}

    def __len__(self) -> int:
        return len(self._metadata)

    def __contains__(self, member_id: str) -> bool:
        return member_id in self._metadata

    def __iter__(self) -> Iterator[StreamsMember]:
        return (self[member_id] for member_id in self._metadata)

    def __getitem__(self, member_id: str) -> StreamsMember:
        current = self._assignments.get(member_id) or CurrentAssignment()
        task_offsets = self.task_offsets.get(member_id) or TaskOffsets()
        return StreamsMember(member_id, self._metadata[member_id], current, task_offsets)

    def static_member(self, instance_id: str) -> StreamsMember | None:
        member_id = self._by_instance.get(instance_id)
        return None if member_id is None else self[member_id]

    def active_processes(self, task: Task) -> list[str]:
        return [self._metadata[each].process_id for each in self._active_holders.get(task, ())]

    def standby_processes(self, task: Task) -> list[str]:
        return [self._metadata[each].process_id for each in self._standby_holders.get(task, ())]

    def set_metadata(self, member_id: str, metadata: MemberMetadata | None) -> None:
        instance_id = self._metadata.get(member_id, MemberMetadata()).instance_id
        if instance_id is not None and self._by_instance.get(instance_id) == member_id:
            del self._by_instance[instance_id]
        if metadata is None:
            self.set_current_assignment(member_id, None)
            self._metadata.pop(member_id, None)
            self.task_offsets.pop(member_id, None)
            return
        self._metadata[member_id] = metadata
        if metadata.instance_id is not None:
            self._by_instance[metadata.instance_id] = member_id

    def set_current_assignment(self, member_id: str, current: CurrentAssignment | None) -> None:
        for holders, task in self._held_tasks(self._assignments.pop(member_id, None)):
            holders[task].remove(member_id)
            if not holders[task]:
                del holders[task]
        if current is not None:
            self._assignments[member_id] = current
        for holders, task in self._held_tasks(current):
            holders.setdefault(task, []).append(member_id)

    def drop_orphan_assignments(self) -> None:
        """After loading, drop current assignments that a corrupt log left without a member."""
        for member_id in [each for each in self._assignments if each not in self._metadata]:
            self.set_current_assignment(member_id, None)

    def _held_tasks(
        self, current: CurrentAssignment | None
    ) -> Iterator[tuple[dict[Task, list[str]], Task]]:
        for tasks in (current.assigned, current.pending_revocation) if current else ():
            yield from ((self._active_holders, task) for task in tasks.active)
            yield from ((self._standby_holders, task) for task in tasks.standby)
