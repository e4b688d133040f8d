"""FetchImage: a broker's long poll of the controller for changes to the metadata."""

import json

from wirebroker.api.call import BROKERS_ONLY, Call, handles
from wirebroker.cluster.documents import to_document
from wirebroker.host.signal import Condition
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.internal import FetchImage, FetchImageResponse


@handles(FetchImage, advertised=BROKERS_ONLY)
async def handle(call: Call, request: FetchImage) -> FetchImageResponse:
    controller, known = call.broker.controller, request.known_version
    moved_on = Condition(lambda: controller.image.version != known, [controller.changed])
    await call.caller.wait(moved_on, request.max_wait_ms)
    version, is_snapshot, changes = controller.update_since(known)
    documents = json.dumps([to_document(change) for change in changes]).encode()
    return FetchImageResponse(ErrorCode.NONE, version, is_snapshot, documents)
