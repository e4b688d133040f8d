"""What the log says of a denial: who wanted what, and the command that would allow it."""

import logging
import shlex

from wirebroker.security.acls import WILDCARD, Acl, PatternType
from wirebroker.security.authorizer import AccessRequest
from wirebroker.security.resources import AclOperation, ResourceType, as_kafka_writes

logger = logging.getLogger("wirebroker.clients")

_LONGEST_NAME = 500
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


def describe_denial(question: AccessRequest) -> str:
    principal, _, operation, (kind, name) = question
    wish = f"{as_kafka_writes(operation)} on {as_kafka_writes(kind)} {name[:_LONGEST_NAME]!r}"
    return f"{_printable(str(principal))} is denied {wish}."


def log_denial(question: AccessRequest, denier: Acl | None) -> None:
    principal, address, operation, (kind, name) = question
    if denier:
        words = ["--remove", "--deny-principal", denier.principal]
        words += ["--deny-host", denier.host] if denier.host != WILDCARD else []
        words += _right(AclOperation(denier.operation), kind, denier.name)
        if denier.pattern == PatternType.PREFIXED:
            words += "--resource-pattern-type", "prefixed"
    else:
        words = ["--add", "--allow-principal", str(principal), *_right(operation, kind, name)]
    is_first_step = operation == AclOperation.DESCRIBE and kind in _USED_BY and not denier
    logger.warning(
        "%s It came from %s.%s To allow it: kafka-acls --bootstrap-server HOST:PORT %s",
        describe_denial(question),
        address,
        f" To use it takes {_USED_BY[kind]}, which includes this." if is_first_step else "",
        shlex.join(map(_printable, words)),
    )


def _right(operation: AclOperation, kind: ResourceType, name: str) -> list[str]:
    resource = ["--cluster"] if kind == ResourceType.CLUSTER else [_OPTIONS[kind], name]
    return ["--operation", as_kafka_writes(operation), *resource]


def _printable(text: str) -> str:
    """A client chooses its names, and must not be able to forge a line of the log."""
    text = text[:_LONGEST_NAME]
    return text if text.isprintable() else text.encode("unicode_escape").decode()
