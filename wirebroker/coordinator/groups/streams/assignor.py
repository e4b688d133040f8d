"""The sticky task assignor: balances tasks while moving as little state as possible.

Active tasks are placed first, then standby tasks. Each goes to a member that already has its state,
if that member is under its quota. The rest go to the least loaded process. A process has one state
directory per task, so it never gets the same task twice.
"""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import count
from typing import Generic, Protocol, TypeVar

from wirebroker.coordinator.groups.streams.members import StreamsMember
from wirebroker.coordinator.groups.streams.tasks import Task, Tasks


class _Loaded(Protocol):
    @property
    def load(self) -> float: ...


LoadedT = TypeVar("LoadedT", bound=_Loaded)


class _LoadHeap(Generic[LoadedT]):
    """A heap by load, with ties in FIFO order. Put an entry back after changing its load."""

    def __init__(self, entries: Iterable[LoadedT]) -> None:
        self._heap: list[tuple[float, int, LoadedT]] = []
        self._order = count()
        for entry in entries:
            self.put(entry)

    def put(self, entry: LoadedT) -> None:
        heapq.heappush(self._heap, (entry.load, next(self._order), entry))

    def take(self) -> LoadedT:
        return heapq.heappop(self._heap)[2]


class _Process:
    def __init__(self) -> None:
        self.threads: list[_Thread] = []
        self.tasks: set[Task] = set()
        self.queue: _LoadHeap[_Thread] | None = None  # None when its order is stale.

    @property
    def load(self) -> float:
        return len(self.tasks) / len(self.threads)

    def add(self, task: Task) -> None:
        self.tasks.add(task)
        self.queue = None


class _Thread:
    def __init__(self, process: _Process) -> None:
        self.process = process
        self.active: list[Task] = []
        self.standby: list[Task] = []
        process.threads.append(self)

    @property
    def load(self) -> int:
        return len(self.active) + len(self.standby)


class _Quota:
    """Tasks per member, rounded up. It drops once enough members have taken the remainder."""

    def __init__(self, tasks: int, members: int) -> None:
        self._tasks, self._members = tasks, members

    @property
    def size(self) -> int:
        return -(-self._tasks // self._members) if self._members else 0

    def update(self, thread: _Thread) -> None:
        if thread.load == self.size:
            self._tasks -= thread.load
            self._members -= 1


def assign(
    members: Iterable[StreamsMember], tasks: Sequence[Task], stateful: Sequence[Task], standbys: int
) -> dict[str, Tasks]:
    """Requires at least one member. With too few processes, a task gets fewer standbys."""
    plan = _Plan(sorted(members, key=lambda each: each.id), len(tasks), len(stateful) * standbys)
    plan.place_active(tasks)
    plan.place_standbys(stateful, standbys)
    return {
        member_id: Tasks(frozenset(thread.active), frozenset(thread.standby))
        for member_id, thread in plan.threads.items()
    }


def _by_partition(task: Task) -> tuple[int, str]:
    """A sort key, so that an overloaded member loses some tasks of each subtopology."""
    return task.partition, task.subtopology


class _Plan:
    def __init__(
        self, members: Sequence[StreamsMember], active_count: int, standby_count: int
    ) -> None:
        process_ids = sorted({member.metadata.process_id for member in members})
        self._processes = {process_id: _Process() for process_id in process_ids}
        self.threads = {m.id: _Thread(self._processes[m.metadata.process_id]) for m in members}
        self._active_quota = _Quota(active_count, len(members))
        self._total_quota = _Quota(active_count + standby_count, len(members))
        self._previous_active = {
            t: self.threads[m.id] for m in members for t in m.current.assigned.active
        }
        self._copies = self._find_copies(members)

    def _find_copies(self, members: Sequence[StreamsMember]) -> dict[Task, list[_Thread]]:
        """The threads with each task's state: standbys first, then by highest reported offset."""
        ranked: list[tuple[bool, int, str, Task]] = []
        for member in members:
            standby, offsets = member.current.assigned.standby, member.task_offsets.offsets
            ranked += [
                (task not in standby, -offsets.get(task, 0), member.id, task)
                for task in standby | offsets.keys()
            ]
        copies: dict[Task, list[_Thread]] = {}
        for _, _, member_id, task in sorted(ranked):
            copies.setdefault(task, []).append(self.threads[member_id])
        return copies

    def place_active(self, tasks: Sequence[Task]) -> None:
        quota, left = self._active_quota, sorted(tasks, key=_by_partition)
        for find in (self._previous_active.get, self._best_copy):
            unassigned = []
            for task in left:
                thread = find(task)
                if thread and thread.load < quota.size:
                    self._assign_active(thread, task)
                else:
                    unassigned.append(task)
            left = unassigned
        self._spread(sorted(left), self._assign_active)

    def place_standbys(self, stateful: Sequence[Task], standbys: int) -> None:
        left = []
        for task in sorted(stateful, key=_by_partition, reverse=True):
            for _ in range(min(standbys, len(self._processes) - 1)):
                for thread in (self._previous_active.get(task), self._best_copy(task)):
                    is_under_quota = thread and thread.load < self._total_quota.size
                    if thread and is_under_quota and task not in thread.process.tasks:
                        self._assign_standby(thread, task)
                        break
                else:
                    left.append(task)
        self._spread(sorted(left, reverse=True), self._assign_standby)

    def _best_copy(self, task: Task) -> _Thread | None:
        free = (each for each in self._copies.get(task, ()) if task not in each.process.tasks)
        return min(free, key=lambda each: (each.process.load, each.load), default=None)

    def _spread(self, tasks: Sequence[Task], assign_to: Callable[[_Thread, Task], None]) -> None:
        processes = _LoadHeap(self._processes.values())
        for task in tasks:
            tried = [processes.take()]
            while task in tried[-1].tasks:
                tried.append(processes.take())
            threads = tried[-1].queue or _LoadHeap(tried[-1].threads)
            thread = threads.take()
            assign_to(thread, task)
            threads.put(thread)
            thread.process.queue = threads
            for process in reversed(tried):
                processes.put(process)

    def _assign_active(self, thread: _Thread, task: Task) -> None:
        thread.active.append(task)
        thread.process.add(task)
        self._active_quota.update(thread)
        self._total_quota.update(thread)

    def _assign_standby(self, thread: _Thread, task: Task) -> None:
        thread.standby.append(task)
        thread.process.add(task)
        self._total_quota.update(thread)
