"""DeleteAcls: answered as by a Kafka with no authorizer."""

from wirebroker.api.call import Call, handles
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_acls as wire
from wirebroker.security.operations import NO_AUTHORIZER


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    refusal = wire.DeleteAclsFilterResult(ErrorCode.SECURITY_DISABLED, NO_AUTHORIZER)
    return wire.Response(filter_results=[refusal] * len(request.filters))
