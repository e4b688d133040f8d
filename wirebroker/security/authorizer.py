"""The ACL authorizer, with the rules of Kafka's StandardAuthorizer. A deny overrides any allow."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain, product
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

ResourcePattern = tuple[int, int, str]  # The resource type, the pattern type and the name.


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
        self._acls: dict[tuple[ResourcePattern, str], dict[Acl, None]] = {}  # And by principal.
        self._counts = Counter[ResourcePattern]()
        self._allow_acls_by_principal: dict[str, dict[Acl, None]] = {}
        self._prefix_lengths = Counter[int]()
        self._cache: dict[tuple[object, ...], bool] = {}  # By `AccessRequest`.

    def add(self, acl: Acl) -> None:
        self._acls.setdefault((_pattern_of(acl), acl.principal), {})[acl] = None
        if acl.permission == PermissionType.ALLOW:
            self._allow_acls_by_principal.setdefault(acl.principal, {})[acl] = None
        self._on_change(acl, 1)

    def remove(self, acl: Acl) -> None:
        _remove(self._acls, (_pattern_of(acl), acl.principal), acl)
        if acl.permission == PermissionType.ALLOW:
            _remove(self._allow_acls_by_principal, acl.principal, acl)
        self._on_change(acl, -1)

    def _on_change(self, acl: Acl, step: int) -> None:
        _count(self._counts, _pattern_of(acl), step)
        if acl.pattern == PatternType.PREFIXED:
            _count(self._prefix_lengths, len(acl.name), step)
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
        if not any(each in self._counts for each in self._patterns_for(request.resource)):
            return self._allow_if_no_acl
        return {acl.permission for acl in self._acls_for(request)} == {PermissionType.ALLOW}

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
        return next(
            (a for a in self._acls_for(request) if a.permission == PermissionType.DENY), None
        )

    def _acls_for(self, request: AccessRequest) -> Iterator[Acl]:
        principals = str(request.principal), _EVERY_USER
        for key in product(self._patterns_for(request.resource), principals):
            yield from (acl for acl in self._acls.get(key, ()) if _applies_to(acl, request))

    def _patterns_for(self, resource: Resource) -> Iterator[ResourcePattern]:
        kind, name = resource
        yield kind, PatternType.LITERAL, name
        yield kind, PatternType.LITERAL, WILDCARD
        for length in self._prefix_lengths:
            if length <= len(name):
                yield kind, PatternType.PREFIXED, name[:length]


def _pattern_of(acl: Acl) -> ResourcePattern:
    return acl.kind, acl.pattern, acl.name


def _count(counts: Counter[Any], key: object, step: int) -> None:
    counts[key] += step
    if not counts[key]:
        del counts[key]


def _remove(index: dict[Any, dict[Acl, None]], key: object, acl: Acl) -> None:
    del index[key][acl]
    if not index[key]:
        del index[key]


def _applies_to(acl: Acl, request: AccessRequest) -> bool:
    """For an ACL of the request's principal and resource."""
    implying = (
        _IMPLIED_BY.get(request.operation, ()) if acl.permission == PermissionType.ALLOW else ()
    )
    operations = AclOperation.ALL, request.operation, *implying
    return acl.operation in operations and acl.matches_host(request.address)
