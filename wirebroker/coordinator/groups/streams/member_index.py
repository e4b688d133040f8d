"""A group's members, and who holds each task.

A member's parts are stored under separate keys, which compaction leaves in any order, so no part
depends here on another having come first.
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
        self.reports: dict[str, TaskOffsets] = {}
        self._profiles: dict[str, MemberMetadata] = {}
        self._progress: dict[str, CurrentAssignment] = {}
        self._by_instance: dict[str, str] = {}
        # A task is held from when it is assigned until its member says that it has let it go.
        self._active_holders: dict[Task, list[str]] = {}
        self._standby_holders: dict[Task, list[str]] = {}

    def __len__(self) -> int:
        return len(self._profiles)

    def __contains__(self, member_id: str) -> bool:
        return member_id in self._profiles

    def __iter__(self) -> Iterator[StreamsMember]:
        return (self[member_id] for member_id in self._profiles)

    def __getitem__(self, member_id: str) -> StreamsMember:
        progress = self._progress.get(member_id) or CurrentAssignment()
        report = self.reports.get(member_id) or TaskOffsets()
        return StreamsMember(member_id, self._profiles[member_id], progress, report)

    def with_instance(self, instance_id: str) -> StreamsMember | None:
        member_id = self._by_instance.get(instance_id)
        return None if member_id is None else self[member_id]

    def processes_running(self, task: Task) -> list[str]:
        return [self._profiles[each].process_id for each in self._active_holders.get(task, ())]

    def processes_copying(self, task: Task) -> list[str]:
        return [self._profiles[each].process_id for each in self._standby_holders.get(task, ())]

    def set_profile(self, member_id: str, profile: MemberMetadata | None) -> None:
        instance_id = self._profiles.get(member_id, MemberMetadata()).instance_id
        if instance_id is not None and self._by_instance.get(instance_id) == member_id:
            del self._by_instance[instance_id]
        if profile is None:
            self.set_progress(member_id, None)
            self._profiles.pop(member_id, None)
            self.reports.pop(member_id, None)
            return
        self._profiles[member_id] = profile
        if profile.instance_id is not None:
            self._by_instance[profile.instance_id] = member_id

    def set_progress(self, member_id: str, progress: CurrentAssignment | None) -> None:
        for holders, task in self._holdings(self._progress.pop(member_id, None)):
            holders[task].remove(member_id)
            if not holders[task]:
                del holders[task]
        if progress is not None:
            self._progress[member_id] = progress
        for holders, task in self._holdings(progress):
            holders.setdefault(task, []).append(member_id)

    def drop_strays(self) -> None:
        """After loading: a damaged log can leave tasks with a member that it never introduced."""
        for member_id in [each for each in self._progress if each not in self._profiles]:
            self.set_progress(member_id, None)

    def _holdings(
        self, progress: CurrentAssignment | None
    ) -> Iterator[tuple[dict[Task, list[str]], Task]]:
        for tasks in (progress.assigned, progress.revoking) if progress else ():
            yield from ((self._active_holders, task) for task in tasks.active)
            yield from ((self._standby_holders, task) for task in tasks.standby)
