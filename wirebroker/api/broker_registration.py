"""BrokerRegistration: a broker that has started tells the controller where it can be reached."""

from wirebroker.api.call import BROKERS_ONLY, Call, handles
from wirebroker.cluster import membership
from wirebroker.cluster.image import Node
from wirebroker.config.views import Endpoint
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import broker_registration as wire
from wirebroker.protocol.topics import id_to_text


@handles(wire.Request, advertised=BROKERS_ONLY)
async def handle(call: Call, request: wire.Request) -> wire.Response:
    node = Node(
        request.broker_id,
        epoch=-1,
        endpoints=tuple(Endpoint(each.name, each.host, each.port) for each in request.listeners),
        rack=request.rack,
        directories=tuple(id_to_text(directory) for directory in request.log_dirs),
    )
    try:
        epoch = await call.broker.controller.decide(lambda draft: membership.register(draft, node))
    except ApiError as error:
        return wire.Response(error_code=error.code)
    return wire.Response(broker_epoch=epoch)
