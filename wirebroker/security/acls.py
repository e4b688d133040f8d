"""ACLs and ACL filters (Kafka's AclBinding and AclBindingFilter)."""

from enum import IntEnum
from ipaddress import ip_address, ip_network
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.security.resources import CLUSTER, AclOperation, ResourceType

WILDCARD = "*"


class PatternType(IntEnum):
    ANY = 1  # Only in a filter.
    MATCH = 2  # Only in a filter: every ACL that applies to that name.
    LITERAL = 3
    PREFIXED = 4


class PermissionType(IntEnum):
    ANY = 1  # Only in a filter.
    DENY = 2
    ALLOW = 3


class Acl(NamedTuple):
    """One ACL. `kind` is the resource type, and the fields are in the order of Kafka's messages."""

    kind: int
    name: str
    pattern: int
    principal: str
    host: str
    operation: int
    permission: int

    def check(self) -> None:
        if self.kind == ResourceType.CLUSTER and self.name != CLUSTER.name:
            raise _invalid(f"The cluster's only name is {CLUSTER.name}.")
        if not self.name:
            raise _invalid("The resource's name is empty.")
        _check_numbers(self)
        numbers = self.kind, self.pattern, self.operation, self.permission
        if ResourceType.ANY in numbers or self.pattern == PatternType.MATCH:
            raise _invalid("Only a filter may use ANY or MATCH.")
        if ":" not in self.principal:
            raise _invalid(f"A principal needs a type, as in User:{self.principal}.")
        if not self.host:
            raise _invalid("The host is empty: give an address, a network, or *.")
        if "/" in self.host:
            try:
                ip_network(self.host, strict=False)
            except ValueError:
                raise _invalid(f"{self.host!r} is not a network such as 10.0.0.0/8.") from None

    def matches_name(self, name: str) -> bool:
        if self.pattern == PatternType.PREFIXED:
            return name.startswith(self.name)
        return self.name in (name, WILDCARD)

    def matches_host(self, address: str) -> bool:
        if self.host in (WILDCARD, address):
            return True
        try:  # An IPv6 address has many spellings, and Java's is not Python's.
            return ip_address(address) in ip_network(self.host, strict=False)
        except ValueError:
            return False


class AclFilter(NamedTuple):
    """None and ANY match everything."""

    kind: int
    name: str | None
    pattern: int
    principal: str | None
    host: str | None
    operation: int
    permission: int

    def check(self) -> None:
        _check_numbers(self)

    def only_match(self) -> Acl | None:
        """The one ACL that it can match, if it leaves nothing open."""
        kind, name, pattern, principal, host, operation, permission = self
        if name is None or principal is None or host is None or pattern == PatternType.MATCH:
            return None
        if ResourceType.ANY in (kind, pattern, operation, permission):  # It is 1 in each.
            return None
        return Acl(kind, name, pattern, principal, host, operation, permission)

    def matches(self, acl: Acl) -> bool:
        if self.pattern == PatternType.MATCH:
            is_named = self.name is None or acl.matches_name(self.name)
        else:
            is_named = self.name in (None, acl.name) and self.pattern in (
                PatternType.ANY,
                acl.pattern,
            )
        return (
            is_named
            and self.kind in (ResourceType.ANY, acl.kind)
            and self.principal in (None, acl.principal)
            and self.host in (None, acl.host)
            and self.operation in (AclOperation.ANY, acl.operation)
            and self.permission in (PermissionType.ANY, acl.permission)
        )


def _check_numbers(acl: Acl | AclFilter) -> None:
    for what, number, known in (
        ("resource type", acl.kind, ResourceType),
        ("pattern type", acl.pattern, PatternType),
        ("operation", acl.operation, AclOperation),
        ("permission type", acl.permission, PermissionType),
    ):
        if number not in tuple(known):
            raise _invalid(f"There is no {what} {number}.")


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
