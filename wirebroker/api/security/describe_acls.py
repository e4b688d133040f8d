"""DescribeAcls: the ACLs that match a filter, grouped by resource."""

from itertools import groupby

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.acl_requests import authorize_acl_request, to_filter
from wirebroker.metadata.acls import select_acls
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import describe_acls as wire
from wirebroker.security.resources import AclOperation


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        authorize_acl_request(context, AclOperation.DESCRIBE)
        matching = select_acls(context.image, to_filter(request))
    except ApiError as error:
        return wire.Response(0, error.code, error.message)
    return wire.Response(
        resources=[
            wire.DescribeAclsResource(
                kind, name, pattern, [wire.AclDescription(*acl[3:]) for acl in acls]
            )
            for (kind, name, pattern), acls in groupby(matching, lambda acl: acl[:3])
        ]
    )
