"""The ACL authorizer, with the rules of Kafka's StandardAuthorizer. A deny overrides any allow."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain
from typing import Any, NamedTuple

from wirebroker.security.acls import WILDCARD, Acl, PatternType, PermissionType
from wirebroker.security.resources import (
    LOCAL_BROKER,
    AclOperation,
    Principal,
    Resource,
    ResourceType,
)

_EVERY_USER = "User:*"
_TOPIC = ResourceType.TOPIC
_MAX_CACHED_RESULTS = 10_000
_MAX_CACHED_NAME_LENGTH = 255
# Allowing any of the values also allows the key. A deny implies nothing.
_IMPLIED_BY = {
    AclOperation.DESCRIBE: (
        AclOperation.READ,
        AclOperation.WRITE,
        AclOperation.DELETE,
        AclOperation.ALTER,
    ),
    AclOperation.DESCRIBE_CONFIGS: (AclOperation.ALTER_CONFIGS,),
}


class AccessRequest(NamedTuple):
    principal: Principal
    address: str
    operation: AclOperation
    resource: Resource


class Authorizer:
    def __init__(self, super_users: Collection[str], *, allow_if_no_acl: bool) -> None:
        """`allow_if_no_acl` is allow.everyone.if.no.acl.found."""
        self._super_users = super_users
        self._allow_if_no_acl = allow_if_no_acl
        self.version = 0  # Rises with each change, so that callers can drop what they have cached.
        # Dicts stand for sets here, since they keep their order.
        self._acls: dict[tuple[int, int, str], dict[Acl, None]] = {}
        self._allow_acls_by_principal: dict[str, dict[Acl, None]] = {}
        self._prefix_lengths = Counter[int]()
        self._cache: dict[tuple[object, ...], bool] = {}  # By `AccessRequest`.

    def add(self, acl: Acl) -> None:
        self._acls.setdefault((acl.kind, acl.pattern, acl.name), {})[acl] = None
        if acl.permission == PermissionType.ALLOW:
            self._allow_acls_by_principal.setdefault(acl.principal, {})[acl] = None
        self._on_change(acl, 1)

    def remove(self, acl: Acl) -> None:
        _remove(self._acls, (acl.kind, acl.pattern, acl.name), acl)
        if acl.permission == PermissionType.ALLOW:
            _remove(self._allow_acls_by_principal, acl.principal, acl)
        self._on_change(acl, -1)

    def _on_change(self, acl: Acl, step: int) -> None:
        if acl.pattern == PatternType.PREFIXED:
            self._prefix_lengths[len(acl.name)] += step
            if not self._prefix_lengths[len(acl.name)]:
                del self._prefix_lengths[len(acl.name)]
        self._cache.clear()
        self.version += 1

    def authorize(self, request: AccessRequest) -> bool:
        if request.principal is LOCAL_BROKER:
            return True
        is_allowed = self._cache.get(request)
        if is_allowed is None:
            is_allowed = self._decide(request)
            if len(self._cache) >= _MAX_CACHED_RESULTS:
                self._cache.clear()
            if len(request.resource.name) <= _MAX_CACHED_NAME_LENGTH:
                self._cache[request] = is_allowed
        return is_allowed

    def has_allowed(
        self, principal: Principal, address: str, operation: AclOperation, topic: str
    ) -> bool:
        """Whether `authorize` has allowed it since the ACLs last changed.

        The key equals an `AccessRequest`, and takes a fraction of the time to build.
        """
        return self._cache.get((principal, address, operation, (_TOPIC, topic)), False)

    def _decide(self, request: AccessRequest) -> bool:
        if str(request.principal) in self._super_users:
            return True
        acls = list(self._acls_for(request.resource))
        if not acls:
            return self._allow_if_no_acl
        return {acl.permission for acl in acls if _applies_to(acl, request)} == {
            PermissionType.ALLOW
        }

    def authorize_by_resource_type(
        self, principal: Principal, address: str, operation: AclOperation, kind: ResourceType
    ) -> bool:
        """Whether it is allowed on at least one resource of that type, existing or not."""

        request = AccessRequest(principal, address, operation, Resource(kind, ""))
        # No topic name has a space, so only a prefixed or wildcard ACL matches such a name.
        names = (
            f"{acl.name} " if acl.pattern == PatternType.PREFIXED else acl.name
            for principal_name in (str(principal), _EVERY_USER)
            for acl in self._allow_acls_by_principal.get(principal_name, ())
            if acl.kind == kind and _applies_to(acl, request)
        )
        return any(
            self.authorize(request._replace(resource=Resource(kind, name)))
            for name in chain(" ", names)
        )

    def denying_acl(self, request: AccessRequest) -> Acl | None:
        denials = (
            a for a in self._acls_for(request.resource) if a.permission == PermissionType.DENY
        )
        return next((acl for acl in denials if _applies_to(acl, request)), None)

    def _acls_for(self, resource: Resource) -> Iterator[Acl]:
        kind, name = resource
        yield from self._acls.get((kind, PatternType.LITERAL, name), ())
        yield from self._acls.get((kind, PatternType.LITERAL, WILDCARD), ())
        for length in self._prefix_lengths:
            if length <= len(name):
                yield from self._acls.get((kind, PatternType.PREFIXED, name[:length]), ())


def _remove(index: dict[Any, dict[Acl, None]], key: object, acl: Acl) -> None:
    del index[key][acl]
    if not index[key]:
        del index[key]


def _applies_to(acl: Acl, request: AccessRequest) -> bool:
    implying = (
        _IMPLIED_BY.get(request.operation, ()) if acl.permission == PermissionType.ALLOW else ()
    )
    return (
        acl.operation in (AclOperation.ALL, request.operation, *implying)
        and acl.principal in (str(request.principal), _EVERY_USER)
        and acl.matches_host(request.address)
    )
