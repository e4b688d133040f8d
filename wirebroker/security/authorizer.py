"""Decides by the ACLs, as Kafka's StandardAuthorizer does. Any deny beats every allow."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from wirebroker.security.acls import WILDCARD, Acl, PatternType, PermissionType
from wirebroker.security.resources import ONESELF, AclOperation, Principal, Resource, ResourceType

_EVERY_USER = "User:*"
_REMEMBERED_VERDICTS = 10_000
_LONGEST_REMEMBERED_NAME = 255
# To be allowed one of the values is to be allowed the key. A deny implies nothing.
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
    target: Resource


class Authorizer:
    def __init__(self, super_users: Collection[str], *, allows_unguarded: bool) -> None:
        """What no ACL names is unguarded."""
        self._super_users = super_users
        self._allows_unguarded = allows_unguarded
        self.follow(())

    def follow(self, acls: Iterable[Acl]) -> None:
        self._acls: dict[tuple[int, int, str], list[Acl]] = defaultdict(list)
        self._allowed_to: dict[str, list[Acl]] = defaultdict(list)
        for acl in acls:
            if acl.permission == PermissionType.ALLOW:
                self._allowed_to[acl.principal].append(acl)
            self._acls[acl.kind, acl.pattern, acl.name].append(acl)
        self._prefix_lengths = sorted(
            {len(n) for _, p, n in self._acls if p == PatternType.PREFIXED}
        )
        self._verdicts: dict[AccessRequest, bool] = {}

    def allows(self, question: AccessRequest) -> bool:
        if question.principal is ONESELF:
            return True
        verdict = self._verdicts.get(question)
        if verdict is None:
            verdict = self._decide(question)
            if len(self._verdicts) >= _REMEMBERED_VERDICTS:
                self._verdicts.clear()
            if len(question.target.name) <= _LONGEST_REMEMBERED_NAME:
                self._verdicts[question] = verdict
        return verdict

    def _decide(self, question: AccessRequest) -> bool:
        if str(question.principal) in self._super_users:
            return True
        guards = list(self._guards_of(question.target))
        if not guards:
            return self._allows_unguarded
        return {acl.permission for acl in guards if _speaks_to(acl, question)} == {
            PermissionType.ALLOW
        }

    def allows_some(
        self, principal: Principal, address: str, wish: AclOperation, kind: ResourceType
    ) -> bool:
        """On at least one thing of that kind, whether or not it exists."""

        question = AccessRequest(principal, address, wish, Resource(kind, ""))
        # No topic can have a space, so only a prefix or the wildcard speaks of such a name.
        names = (
            f"{acl.name} " if acl.pattern == PatternType.PREFIXED else acl.name
            for who in (str(principal), _EVERY_USER)
            for acl in self._allowed_to.get(who, ())
            if acl.kind == kind and _speaks_to(acl, question)
        )
        return any(
            self.allows(question._replace(target=Resource(kind, name)))
            for name in chain(" ", names)
        )

    def denier(self, question: AccessRequest) -> Acl | None:
        denials = (
            a for a in self._guards_of(question.target) if a.permission == PermissionType.DENY
        )
        return next((acl for acl in denials if _speaks_to(acl, question)), None)

    def _guards_of(self, target: Resource) -> Iterator[Acl]:
        kind, name = target
        yield from self._acls.get((kind, PatternType.LITERAL, name), ())
        yield from self._acls.get((kind, PatternType.LITERAL, WILDCARD), ())
        for length in self._prefix_lengths:
            if length <= len(name):
                yield from self._acls.get((kind, PatternType.PREFIXED, name[:length]), ())


def _speaks_to(acl: Acl, question: AccessRequest) -> bool:
    implying = (
        _IMPLIED_BY.get(question.operation, ()) if acl.permission == PermissionType.ALLOW else ()
    )
    return (
        acl.operation in (AclOperation.ALL, question.operation, *implying)
        and acl.principal in (str(question.principal), _EVERY_USER)
        and acl.covers_host(question.address)
    )
