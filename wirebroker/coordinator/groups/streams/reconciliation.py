"""Moves a member towards its target, a step at each heartbeat, without a pause for the group.

It first gives up what is no longer meant for it, and stays at its epoch until it says that it has.
Then it takes the target's epoch, and gets each new task as soon as nobody is in the way. A task
that only changes its role on the same member is never closed in between, so its state stays open.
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
    roster: MemberIndex,
) -> CurrentAssignment:
    """`owned` is what the member says that it has, or None if it does not say."""

    def may_still_have(tasks: Tasks) -> bool:
        return tasks != NO_TASKS if owned is None else owned.overlaps(tasks)

    now = member.progress
    is_revoking = now.phase is MemberState.REVOKING
    if now.has_reached(target_epoch) or (
        is_revoking and (owned is None or may_still_have(now.revoking))
    ):
        return now

    held = now.assigned
    wanted = Tasks(target.active - held.active, target.standby - held.standby)
    free = Tasks(
        frozenset(task for task in wanted.active if _may_run(member, task, roster)),
        frozenset(task for task in wanted.standby if _may_copy(member, task, roster)),
    )
    demoted, to_promote = held.active & free.standby, held.standby & target.active
    kept = Tasks(held.active & target.active, held.standby & target.standby | demoted | to_promote)
    surplus = Tasks(held.active - kept.active, held.standby - kept.standby)

    if may_still_have(surplus):
        epoch = now.epoch + 1 if is_revoking else now.epoch
        owned_since = {task: now.owned_since[task] for task in held.active}
        return CurrentAssignment(epoch, now.epoch, MemberState.REVOKING, kept, surplus, owned_since)

    assigned = Tasks(kept.active | free.active, (kept.standby | free.standby) - free.active)
    owned_since = {task: now.owned_since[task] for task in kept.active}
    owned_since |= dict.fromkeys(free.active, target_epoch)
    phase = MemberState.SETTLED if free == wanted else MemberState.WAITING
    return CurrentAssignment(target_epoch, now.epoch, phase, assigned, NO_TASKS, owned_since)


def _may_run(member: StreamsMember, task: Task, roster: MemberIndex) -> bool:
    """Nobody runs it, and no other thread of this process has its state open."""
    return not roster.processes_running(task) and (
        task in member.progress.assigned.standby
        or member.profile.process_id not in roster.processes_copying(task)
    )


def _may_copy(member: StreamsMember, task: Task, roster: MemberIndex) -> bool:
    process_id = member.profile.process_id
    return process_id not in roster.processes_copying(task) and (
        task in member.progress.assigned.active or process_id not in roster.processes_running(task)
    )
