"""CreateAcls: each ACL succeeds or fails independently. An existing ACL is a success."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.acl_requests import authorize_acl_request
from wirebroker.metadata.acls import add_acl
from wirebroker.metadata.delta import MetadataDelta, TableEditor
from wirebroker.metadata.image import Table
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import create_acls as wire
from wirebroker.security.acls import Acl
from wirebroker.security.resources import AclOperation


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    def decide(delta: MetadataDelta) -> list[wire.AclCreationResult]:
        editor = TableEditor(delta, Table.ACLS)
        return [_create(editor, requested) for requested in request.creations]

    try:
        authorize_acl_request(context, AclOperation.ALTER)
        results = await context.broker.controller.decide(decide)
    except ApiError as error:
        results = [wire.AclCreationResult(error.code, error.message)] * len(request.creations)
    return wire.Response(results=results)


def _create(editor: TableEditor, requested: wire.AclCreation) -> wire.AclCreationResult:
    resource = requested.resource_type, requested.resource_name, requested.resource_pattern_type
    acl = Acl(
        *resource,
        requested.principal,
        requested.host,
        requested.operation,
        requested.permission_type,
    )
    try:
        add_acl(editor, acl)
    except ApiError as error:
        return wire.AclCreationResult(error.code, error.message)
    return wire.AclCreationResult()
