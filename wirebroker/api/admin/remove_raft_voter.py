"""RemoveRaftVoter: always refused."""

from wirebroker.api.admin.voters import voter_change_error
from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.messages import remove_raft_voter as wire


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    return wire.Response(0, *voter_change_error(context, request))
