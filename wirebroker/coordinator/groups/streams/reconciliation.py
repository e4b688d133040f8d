"""Reconciliation: each heartbeat moves a member's current assignment towards its target.

The rest of the group keeps running. The member first revokes the tasks that are not in its target
assignment, and keeps its epoch until it acknowledges that. It then moves to the assignment epoch,
and gets each new task as soon as it is released. A task that only changes role on the same member
is not revoked in between, so its state stays open. This is Kafka's CurrentAssignmentBuilder.
"""

from wirebroker.coordinator.groups.streams.member_index import MemberIndex
from wirebroker.coordinator.groups.streams.members import (
    CurrentAssignment,
    MemberState,
    StreamsMember,
)
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Task, Tasks


def reconcile(
    member: StreamsMember,
    owned: Tasks | None,
    target: Tasks,
    target_epoch: int,
    members: MemberIndex,
) -> CurrentAssignment:
    """`owned` is the tasks that the member reports, or None if the heartbeat omits them."""

    def may_still_have(tasks: Tasks) -> bool:
        return tasks != NO_TASKS if owned is None else owned.overlaps(tasks)

    current = member.current
    is_revoking = current.state is MemberState.UNREVOKED_TASKS
    if current.is_reconciled_to(target_epoch) or (
        is_revoking and (owned is None or may_still_have(current.pending_revocation))
    ):
        return current

    held = current.assigned
    wanted = Tasks(target.active - held.active, target.standby - held.standby)
    free = Tasks(
        frozenset(task for task in wanted.active if _can_be_active(member, task, members)),
        frozenset(task for task in wanted.standby if _can_be_standby(member, task, members)),
    )
    demoted, to_promote = held.active & free.standby, held.standby & target.active
    kept = Tasks(held.active & target.active, held.standby & target.standby | demoted | to_promote)
    to_revoke = Tasks(held.active - kept.active, held.standby - kept.standby)

    if may_still_have(to_revoke):
        epoch = current.epoch + 1 if is_revoking else current.epoch
        assignment_epochs = {task: current.assignment_epochs[task] for task in held.active}
        return CurrentAssignment(
            epoch, current.epoch, MemberState.UNREVOKED_TASKS, kept, to_revoke, assignment_epochs
        )

    assigned = Tasks(kept.active | free.active, (kept.standby | free.standby) - free.active)
    assignment_epochs = {task: current.assignment_epochs[task] for task in kept.active}
    assignment_epochs |= dict.fromkeys(free.active, target_epoch)
    state = MemberState.STABLE if free == wanted else MemberState.UNRELEASED_TASKS
    return CurrentAssignment(
        target_epoch, current.epoch, state, assigned, NO_TASKS, assignment_epochs
    )


def _can_be_active(member: StreamsMember, task: Task, members: MemberIndex) -> bool:
    """Whether the task is active nowhere, and no other thread of this process has it as standby."""
    return not members.active_processes(task) and (
        task in member.current.assigned.standby
        or member.metadata.process_id not in members.standby_processes(task)
    )


def _can_be_standby(member: StreamsMember, task: Task, members: MemberIndex) -> bool:
    process_id = member.metadata.process_id
    return process_id not in members.standby_processes(task) and (
        task in member.current.assigned.active or process_id not in members.active_processes(task)
    )
