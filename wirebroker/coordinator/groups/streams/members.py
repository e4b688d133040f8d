"""A streams group member. A member is one stream thread, and a process may run several."""

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from wirebroker.coordinator.groups.group import JOIN_EPOCH, NO_TIMEOUT
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Task, Tasks


class MemberMetadata(NamedTuple):
    """What a member has reported about itself."""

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
    def assignor_inputs(self) -> object:
        """The fields that can affect the assignment."""
        return self.topology_epoch, self.rack_id, self.process_id, self.tags


class MemberState(IntEnum):
    """The values are stored in the log."""

    STABLE = 1
    UNREVOKED_TASKS = 2  # It has not yet acknowledged a revocation.
    UNRELEASED_TASKS = 3  # Waiting for other members to revoke tasks.


class CurrentAssignment(NamedTuple):
    """A member's current assignment, which reconciliation moves towards its target assignment."""

    epoch: int = JOIN_EPOCH
    previous_epoch: int = JOIN_EPOCH
    state: MemberState = MemberState.STABLE
    assigned: Tasks = NO_TASKS
    pending_revocation: Tasks = NO_TASKS
    assignment_epochs: Mapping[Task, int] = {}  # The epoch at which each active task was assigned.

    def is_reconciled_to(self, assignment_epoch: int) -> bool:
        return self.state is MemberState.STABLE and self.epoch == assignment_epoch


class TaskOffsets(NamedTuple):
    """The changelog offsets and end offsets that a member reports per task. Soft state."""

    offsets: Mapping[Task, int] = {}
    end_offsets: Mapping[Task, int] = {}


class StreamsMember(NamedTuple):
    id: str
    metadata: MemberMetadata = MemberMetadata()
    current: CurrentAssignment = CurrentAssignment()
    task_offsets: TaskOffsets = TaskOffsets()
