"""The ACL authorizer, with the rules of Kafka's StandardAuthorizer. A deny overrides any allow."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from wirebroker.security.acls import WILDCARD, Acl, PatternType, PermissionType
from wirebroker.security.resources import (
    LOCAL_BROKER,
    AclOperation,
    Principal,
    Resource,
    ResourceType,
)

_EVERY_USER = "User:*"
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
        self.load_acls(())

    def load_acls(self, acls: Iterable[Acl]) -> None:
        self._acls: dict[tuple[int, int, str], list[Acl]] = defaultdict(list)
        self._allow_acls_by_principal: dict[str, list[Acl]] = defaultdict(list)
        for acl in acls:
            if acl.permission == PermissionType.ALLOW:
                self._allow_acls_by_principal[acl.principal].append(acl)
            self._acls[acl.kind, acl.pattern, acl.name].append(acl)
        self._prefix_lengths = sorted(
            {len(n) for _, p, n in self._acls if p == PatternType.PREFIXED}
        )
        self._cache: dict[AccessRequest, bool] = {}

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


def _applies_to(acl: Acl, request: AccessRequest) -> bool:
    implying = (
        _IMPLIED_BY.get(request.operation, ()) if acl.permission == PermissionType.ALLOW else ()
    )
    return (
        acl.operation in (AclOperation.ALL, request.operation, *implying)
        and acl.principal in (str(request.principal), _EVERY_USER)
        and acl.matches_host(request.address)
    )
