"""Helpers shared by the three ACL handlers."""

from wirebroker.api.request_context import RequestContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_acls, describe_acls
from wirebroker.security.acls import AclFilter
from wirebroker.security.resources import CLUSTER, AclOperation


def authorize_acl_request(context: RequestContext, operation: AclOperation) -> None:
    if context.broker.authorizer is None:
        message = "The broker has no authorizer, and allows everything: set authorizer.class.name."
        raise ApiError(ErrorCode.SECURITY_DISABLED, message)
    context.authorize(operation, CLUSTER)


def to_filter(requested: describe_acls.Request | delete_acls.DeleteAclsFilter) -> AclFilter:
    return AclFilter(
        requested.resource_type_filter,
        requested.resource_name_filter,
        requested.pattern_type_filter,
        requested.principal_filter,
        requested.host_filter,
        requested.operation,
        requested.permission_type,
    )
