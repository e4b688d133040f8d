"""AllocateProducerIds: the controller gives a broker a unique block of producer ids."""

from wirebroker.api.request_context import BROKERS_ONLY, RequestContext, handles
from wirebroker.controller.broker_registration import allocate_producer_ids
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import allocate_producer_ids as wire


@handles(wire.Request, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        block = await context.broker.controller.decide(
            lambda delta: allocate_producer_ids(delta, request.broker_id, request.broker_epoch)
        )
    except ApiError as error:
        return wire.Response(error_code=error.code)
    return wire.Response(producer_id_start=block.start, producer_id_len=len(block))
