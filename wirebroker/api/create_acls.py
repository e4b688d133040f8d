"""CreateAcls: answered as by a Kafka with no authorizer."""

from wirebroker.api.call import Call, handles
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import create_acls as wire
from wirebroker.security.operations import NO_AUTHORIZER


@handles(wire.Request)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    refusal = wire.AclCreationResult(ErrorCode.SECURITY_DISABLED, NO_AUTHORIZER)
    return wire.Response(results=[refusal] * len(request.creations))
