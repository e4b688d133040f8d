"""The errors for adding or removing a voter: Kafka's responses for a static quorum (KIP-853)."""

from wirebroker.api.request_context import RequestContext
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import add_raft_voter, remove_raft_voter
from wirebroker.protocol.schema import NO_ID
from wirebroker.security.resources import CLUSTER, AclOperation


def voter_change_error(
    context: RequestContext, request: add_raft_voter.Request | remove_raft_voter.Request
) -> tuple[ErrorCode, str | None]:
    if denial := context.denial(AclOperation.ALTER, CLUSTER):
        return denial.code, denial.message
    if request.cluster_id not in (None, context.image.cluster_id):
        return ErrorCode.INCONSISTENT_CLUSTER_ID, f"This is cluster {context.image.cluster_id}."
    if request.voter_id < 0 or request.voter_directory_id == NO_ID:
        return ErrorCode.INVALID_REQUEST, "A voter needs an id and a directory id."
    if isinstance(request, add_raft_voter.Request) and not request.listeners:
        return ErrorCode.INVALID_REQUEST, "A new voter needs a listener."
    message = "The voters cannot be changed: kraft.version is 0, since wirebroker runs no Raft."
    return ErrorCode.UNSUPPORTED_VERSION, message
