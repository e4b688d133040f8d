"""BrokerHeartbeat: reports offline and cordoned directories, or asks for controlled shutdown."""

from wirebroker.api.request_context import BROKERS_ONLY, RequestContext, handles
from wirebroker.controller import broker_registration
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import broker_heartbeat as wire
from wirebroker.protocol.topics import id_to_text


@handles(wire.Request, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    offline = [id_to_text(each) for each in request.offline_log_dirs]

    def decide(delta: MetadataDelta) -> None:
        node = broker_registration.check_broker_epoch(
            delta, request.broker_id, request.broker_epoch
        )
        cordoned = node.cordoned
        if request.cordoned_log_dirs is not None:
            cordoned = tuple(id_to_text(each) for each in request.cordoned_log_dirs)
        broker_registration.process_heartbeat(
            delta, node, offline, cordoned, request.want_shut_down
        )

    try:
        await context.broker.controller.decide(decide)
    except ApiError as error:
        return wire.Response(error_code=error.code)
    if request.want_shut_down:
        await context.broker.controller.await_propagation()  # So that the new leaders know.
    return wire.Response(
        is_caught_up=True, is_fenced=False, should_shut_down=request.want_shut_down
    )
