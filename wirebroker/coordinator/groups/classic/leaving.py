"""LeaveGroup: any number of members go, at the cost of one round."""

from collections.abc import Sequence

from wirebroker.coordinator.groups.classic.group import ClassicGroup
from wirebroker.coordinator.groups.classic.states import ClassicGroupState
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages.leave_group import MemberIdentity


def leave(group: ClassicGroup, leavers: Sequence[MemberIdentity]) -> list[ErrorCode]:
    codes = [_let_go(group, each.member_id, each.group_instance_id) for each in leavers]
    if ErrorCode.NONE in codes and group.state is not ClassicGroupState.EMPTY:
        group.rebalance()
    return codes


def _let_go(group: ClassicGroup, member_id: str, instance_id: str | None) -> ErrorCode:
    roster = group.roster
    if not member_id and (holder := roster.holder_of(instance_id)):
        member_id = holder.id  # An administrator knows a static member by its instance id.
    if not roster.withdraw_promise(member_id):
        try:
            group.evict(roster.identify(member_id, instance_id))
        except ApiError as error:
            return error.code
    return ErrorCode.NONE
