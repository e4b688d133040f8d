"""FetchImage: a broker's long poll of the controller for changes to the metadata."""

import json

from wirebroker.api.request_context import BROKERS_ONLY, RequestContext, handles
from wirebroker.host.signal import Condition
from wirebroker.metadata.serde import to_document
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.internal import FetchImage, FetchImageResponse


@handles(FetchImage, advertised=BROKERS_ONLY)
async def handle(context: RequestContext, request: FetchImage) -> FetchImageResponse:
    controller, known = context.broker.controller, request.known_version
    if controller.is_active:
        controller.record_broker_version(request.node_id, known)
    has_update = Condition(
        lambda: controller.image.version > known or not controller.is_active, [controller.changed]
    )
    await context.caller.wait(has_update, request.max_wait_ms)
    if not controller.is_active:
        return FetchImageResponse(ErrorCode.NOT_CONTROLLER)
    if controller.image.version <= known:
        return FetchImageResponse(ErrorCode.NONE, controller.image.version)
    version, is_snapshot, changes = controller.update_since(known)
    documents = json.dumps([to_document(change) for change in changes]).encode()
    return FetchImageResponse(ErrorCode.NONE, version, is_snapshot, documents)
