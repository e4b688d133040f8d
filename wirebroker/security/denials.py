"""Logging of authorization failures: who was denied what, and the command that would allow it."""

import logging
import shlex

from wirebroker.security.acls import WILDCARD, Acl, PatternType
from wirebroker.security.authorizer import AccessRequest
from wirebroker.security.resources import AclOperation, ResourceType, display_name

logger = logging.getLogger("wirebroker.clients")

_MAX_NAME_LENGTH = 500
_USED_BY = {
    ResourceType.TOPIC: "Write or Read",
    ResourceType.GROUP: "Read",
    ResourceType.TRANSACTIONAL_ID: "Write",
}
_OPTIONS = {
    ResourceType.TOPIC: "--topic",
    ResourceType.GROUP: "--group",
    ResourceType.TRANSACTIONAL_ID: "--transactional-id",
    ResourceType.DELEGATION_TOKEN: "--delegation-token",
    ResourceType.USER: "--user-principal",
}


def describe_denial(request: AccessRequest) -> str:
    principal, _, operation, (kind, name) = request
    action = f"{display_name(operation)} on {display_name(kind)} {name[:_MAX_NAME_LENGTH]!r}"
    return f"{_printable(str(principal))} is denied {action}."


def log_denial(request: AccessRequest, denying_acl: Acl | None) -> None:
    principal, address, operation, (kind, name) = request
    if denying_acl:
        words = ["--remove", "--deny-principal", denying_acl.principal]
        words += ["--deny-host", denying_acl.host] if denying_acl.host != WILDCARD else []
        words += _acl_options(AclOperation(denying_acl.operation), kind, denying_acl.name)
        if denying_acl.pattern == PatternType.PREFIXED:
            words += "--resource-pattern-type", "prefixed"
    else:
        words = ["--add", "--allow-principal", str(principal), *_acl_options(operation, kind, name)]
    is_first_step = operation == AclOperation.DESCRIBE and kind in _USED_BY and not denying_acl
    logger.warning(
        "%s It came from %s.%s To allow it: kafka-acls --bootstrap-server HOST:PORT %s",
        describe_denial(request),
        address,
        f" Using it needs {_USED_BY[kind]}, which implies Describe." if is_first_step else "",
        shlex.join(map(_printable, words)),
    )


def _acl_options(operation: AclOperation, kind: ResourceType, name: str) -> list[str]:
    resource = ["--cluster"] if kind == ResourceType.CLUSTER else [_OPTIONS[kind], name]
    return ["--operation", display_name(operation), *resource]


def _printable(text: str) -> str:
    """Escape a name that a client chose, so that it cannot forge a log line."""
    text = text[:_MAX_NAME_LENGTH]
    return text if text.isprintable() else text.encode("unicode_escape").decode()
