"""Decides by the ACLs, as Kafka's StandardAuthorizer does. Any deny beats every allow."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from wirebroker.security.acls import WILDCARD, Acl, Pattern, Permission
from wirebroker.security.resources import ONESELF, Kind, Operation, Principal, Target

_EVERY_USER = "User:*"
_REMEMBERED_VERDICTS = 10_000
_LONGEST_REMEMBERED_NAME = 255
# To be allowed one of the values is to be allowed the key. A deny implies nothing.
_IMPLIED_BY = {
    Operation.DESCRIBE: (Operation.READ, Operation.WRITE, Operation.DELETE, Operation.ALTER),
    Operation.DESCRIBE_CONFIGS: (Operation.ALTER_CONFIGS,),
}


class Question(NamedTuple):
    principal: Principal
    address: str
    operation: Operation
    target: Target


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
            if acl.permission == Permission.ALLOW:
                self._allowed_to[acl.principal].append(acl)
            self._acls[acl.kind, acl.pattern, acl.name].append(acl)
        self._prefix_lengths = sorted({len(n) for _, p, n in self._acls if p == Pattern.PREFIXED})
        self._verdicts: dict[Question, bool] = {}

    def allows(self, question: Question) -> bool:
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

    def _decide(self, question: Question) -> bool:
        if str(question.principal) in self._super_users:
            return True
        guards = list(self._guards_of(question.target))
        if not guards:
            return self._allows_unguarded
        return {acl.permission for acl in guards if _speaks_to(acl, question)} == {Permission.ALLOW}

    def allows_some(self, principal: Principal, address: str, wish: Operation, kind: Kind) -> bool:
        """On at least one thing of that kind, whether or not it exists."""

        question = Question(principal, address, wish, Target(kind, ""))
        # No topic can have a space, so only a prefix or the wildcard speaks of such a name.
        names = (
            f"{acl.name} " if acl.pattern == Pattern.PREFIXED else acl.name
            for who in (str(principal), _EVERY_USER)
            for acl in self._allowed_to.get(who, ())
            if acl.kind == kind and _speaks_to(acl, question)
        )
        return any(
            self.allows(question._replace(target=Target(kind, name))) for name in chain(" ", names)
        )

    def denier(self, question: Question) -> Acl | None:
        denials = (a for a in self._guards_of(question.target) if a.permission == Permission.DENY)
        return next((acl for acl in denials if _speaks_to(acl, question)), None)

    def _guards_of(self, target: Target) -> Iterator[Acl]:
        kind, name = target
        yield from self._acls.get((kind, Pattern.LITERAL, name), ())
        yield from self._acls.get((kind, Pattern.LITERAL, WILDCARD), ())
        for length in self._prefix_lengths:
            if length <= len(name):
                yield from self._acls.get((kind, Pattern.PREFIXED, name[:length]), ())


def _speaks_to(acl: Acl, question: Question) -> bool:
    implying = _IMPLIED_BY.get(question.operation, ()) if acl.permission == Permission.ALLOW else ()
    return (
        acl.operation in (Operation.ALL, question.operation, *implying)
        and acl.principal in (str(question.principal), _EVERY_USER)
        and acl.covers_host(question.address)
    )
