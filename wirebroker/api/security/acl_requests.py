"""What the three ACL requests share."""

from wirebroker.api.request_context import RequestContext
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import delete_acls, describe_acls
from wirebroker.security.acls import AclFilter
from wirebroker.security.resources import CLUSTER, AclOperation


def check_acls_are_open(context: RequestContext, operation: AclOperation) -> None:
    if context.broker.authorizer is None:
        message = "The broker keeps no ACLs and allows everything: set authorizer.class.name."
        raise ApiError(ErrorCode.SECURITY_DISABLED, message)
    context.require(operation, CLUSTER)


def filter_of(asked: describe_acls.Request | delete_acls.DeleteAclsFilter) -> AclFilter:
    return AclFilter(
        asked.resource_type_filter,
        asked.resource_name_filter,
        asked.pattern_type_filter,
        asked.principal_filter,
        asked.host_filter,
        asked.operation,
        asked.permission_type,
    )
