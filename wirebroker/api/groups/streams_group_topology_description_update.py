"""StreamsGroupTopologyDescriptionUpdate: an application's processors, for display (KIP-1331).

Kafka hands the description to a Java plugin, and has none by default. It then never asks a member
for a description, and refuses one that is sent anyway. So do we.
"""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import streams_group_topology_description_update as wire
from wirebroker.security.resources import AclOperation, Resource


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if denial := context.denial(AclOperation.READ, Resource.group(request.group_id)):
        return wire.Response(error_code=denial.code, error_message=denial.message)
    message = "Topology descriptions are not stored: that needs a Java plugin in the broker."
    return wire.Response(error_code=ErrorCode.UNSUPPORTED_VERSION, error_message=message)
