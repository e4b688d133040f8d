"""DeleteAcls: removes what each filter matches, and lists it."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.api.security.acl_requests import authorize_acl_request, to_filter
from wirebroker.metadata.acls import remove_acl, select_acls
from wirebroker.metadata.delta import MetadataDelta, TableEditor
from wirebroker.metadata.image import Table
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_acls as wire
from wirebroker.security.resources import AclOperation

MAX_COMPARISONS = 1_000_000  # Each filter is compared with each ACL.


@handles(wire.Request, changes_metadata=True)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    def decide(delta: MetadataDelta) -> list[wire.DeleteAclsFilterResult]:
        editor = TableEditor(delta, Table.ACLS)
        if len(request.filters) * len(editor.rows) > MAX_COMPARISONS:
            max_filters = MAX_COMPARISONS // len(editor.rows)
            message = f"With {len(editor.rows)} ACLs, a request may have {max_filters} filters."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        return [_delete(delta, editor, requested) for requested in request.filters]

    try:
        authorize_acl_request(context, AclOperation.ALTER)
        results = await context.broker.controller.decide(decide)
    except ApiError as error:
        results = [wire.DeleteAclsFilterResult(error.code, error.message)] * len(request.filters)
    return wire.Response(filter_results=results)


def _delete(
    delta: MetadataDelta, editor: TableEditor, requested: wire.DeleteAclsFilter
) -> wire.DeleteAclsFilterResult:
    try:
        matching = select_acls(delta.image, to_filter(requested))
    except ApiError as error:
        return wire.DeleteAclsFilterResult(error.code, error.message)
    for acl in matching:
        remove_acl(editor, acl)
    listed = [wire.DeleteAclsMatchingAcl(ErrorCode.NONE, None, *acl) for acl in matching]
    return wire.DeleteAclsFilterResult(ErrorCode.NONE, None, listed)
