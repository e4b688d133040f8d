"""DescribeCluster: the cluster's id and brokers, without its topics."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import describe_cluster as wire
from wirebroker.security.resources import AUTHORIZED_OPERATIONS_OMITTED, CLUSTER

_BROKERS, _CONTROLLERS = 1, 2


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    if request.endpoint_type != _BROKERS:
        is_known = request.endpoint_type == _CONTROLLERS
        code = (
            ErrorCode.MISMATCHED_ENDPOINT_TYPE if is_known else ErrorCode.UNSUPPORTED_ENDPOINT_TYPE
        )
        message = (
            f"This is a broker's endpoint, and the request is for type {request.endpoint_type}."
        )
        return wire.Response(error_code=code, error_message=message)
    brokers = [
        wire.DescribeClusterBroker(node.id, endpoint.host, endpoint.port, node.rack, node.is_fenced)
        for node in context.image.nodes.values()
        if (endpoint := node.endpoint(context.caller.listener))
        and (request.include_fenced_brokers or not node.is_fenced)
    ]
    requested = request.include_cluster_authorized_operations
    return wire.Response(
        cluster_id=context.image.cluster_id,
        controller_id=context.broker.channel.controller_id,
        brokers=brokers,
        cluster_authorized_operations=context.authorized_operations(CLUSTER)
        if requested
        else AUTHORIZED_OPERATIONS_OMITTED,
    )
