"""What is known of a member. A member is one stream thread, and a process may run several."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from wirebroker.coordinator.groups.group import JOINING, NO_TIMEOUT
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Task, Tasks


class MemberMetadata(NamedTuple):
    """What a member has said of itself."""

    instance_id: str | None = None
    rack_id: str | None = None
    client_id: str = ""
    client_host: str = ""
    rebalance_timeout_ms: int = NO_TIMEOUT
    topology_epoch: int = -1
    process_id: str = ""
    endpoint: tuple[str, int] | None = None  # Where its process answers interactive queries.
    tags: Mapping[str, str] = {}

    @property
    def placement(self) -> object:
        """The part that an assignor may go by."""
        return self.topology_epoch, self.rack_id, self.process_id, self.tags


class MemberState(IntEnum):
    """Numbered as in the log."""

    SETTLED = 1
    REVOKING = 2  # It has been told to give up tasks, and has not yet said that it has.
    WAITING = 3  # Others have yet to give up tasks that are meant for it.


class CurrentAssignment(NamedTuple):
    """How far a member has come towards its target."""

    epoch: int = JOINING
    previous_epoch: int = JOINING
    phase: MemberState = MemberState.SETTLED
    assigned: Tasks = NO_TASKS
    revoking: Tasks = NO_TASKS
    owned_since: Mapping[Task, int] = {}  # The epoch at which it got each active task of those.

    def has_reached(self, assignment_epoch: int) -> bool:
        return self.phase is MemberState.SETTLED and self.epoch == assignment_epoch


class TaskOffsets(NamedTuple):
    """How much of each task's changelogs a member has, and how long they are. Soft state."""

    offsets: Mapping[Task, int] = {}
    end_offsets: Mapping[Task, int] = {}


class StreamsMember(NamedTuple):
    id: str
    profile: MemberMetadata = MemberMetadata()
    progress: CurrentAssignment = CurrentAssignment()
    report: TaskOffsets = TaskOffsets()
