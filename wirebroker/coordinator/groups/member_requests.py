"""What members' requests have in common, in the kinds of group that the broker assigns."""

from wirebroker.coordinator.groups.group import MemberIdentity
from wirebroker.protocol.errors import ApiError, ErrorCode

# The epochs that a heartbeat gives in order to join, to leave, and to leave for a while.
JOINING, LEAVING, AWAY = 0, -1, -2
FIRST_EPOCH = 1  # A member that is sent 0 would take itself for one that has yet to join.
NO_TIMEOUT = -1  # As a rebalance time-out: the same as before.
FIRST_COMMIT_WITH_EPOCH = 9  # A version of OffsetCommit.
ANONYMOUS = MemberIdentity("", None, -1)

_BLANKS = "".join(map(chr, range(ord(" ") + 1)))  # What Java trims from a string.


def check_not_blank(**ids: str | None) -> None:
    for field, text in ids.items():
        if text is not None and not text.strip(_BLANKS):
            raise ApiError(ErrorCode.INVALID_REQUEST, f"The {field.replace('_', ' ')} is empty.")
