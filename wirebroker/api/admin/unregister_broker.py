"""UnregisterBroker: removes the registration of a decommissioned broker."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.controller.broker_registration import unregister
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import unregister_broker as wire
from wirebroker.security.resources import CLUSTER, AclOperation


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        context.authorize(AclOperation.ALTER, CLUSTER)
        await context.broker.controller.decide(lambda delta: unregister(delta, request.broker_id))
    except ApiError as error:
        return wire.Response(0, error.code, error.message)
    return wire.Response()
