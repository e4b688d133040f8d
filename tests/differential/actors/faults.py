"""Spoils a request in every way of a list, singly and two at a time."""

from itertools import combinations, product

from tests.differential.actors import topics
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import create_acls, describe_acls
from wirebroker.security.acls import PatternType, PermissionType
from wirebroker.security.resources import AclOperation, ResourceType


def singles_and_pairs(faults):
    """`faults` lists wrong values by field. Yields the fields to replace."""
    for size in (1, 2):
        for fields in combinations(faults, size):
            for values in product(*(faults[field] for field in fields)):
                yield dict(zip(fields, values, strict=True))


class Denials:
    """Names that the client has no rights on. Without an authorizer, each list is empty."""

    def __init__(self, duel):
        self.topics, self.groups, self.transactional_ids = [], [], []
        self._duel = duel
        if duel.ask(_acls_of("none")).error_code == ErrorCode.SECURITY_DISABLED:
            return
        hidden, visible = topics.create(duel), topics.create(duel)
        self.topics = [hidden, visible, topics.missing(duel)]
        self.groups, self.transactional_ids = [duel.name("denied")], [duel.name("denied")]
        for topic in self.topics:
            self._restrict(ResourceType.TOPIC, topic.name, may_describe=topic is visible)
        self._restrict(ResourceType.GROUP, *self.groups)
        self._restrict(ResourceType.TRANSACTIONAL_ID, *self.transactional_ids)

    def _restrict(self, kind, name, may_describe=False):
        """The brokers allow everything on a resource that has no ACL, and else what its ACLs do."""
        user = "User:ANONYMOUS" if may_describe else "User:another"
        acl = (
            kind,
            name,
            PatternType.LITERAL,
            user,
            "*",
            AclOperation.DESCRIBE,
            PermissionType.ALLOW,
        )
        self._duel.ask(create_acls.Request([create_acls.AclCreation(*acl)]))
        self._duel.wait_until(_acls_of(name), 3, lambda reply: reply.resources)


def _acls_of(name):
    anything = 1
    return describe_acls.Request(anything, name, anything, None, None, anything, anything)
