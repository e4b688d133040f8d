"""Who asks, to do what, to which thing. Numbers are Kafka's, as on the wire."""

from enum import IntEnum
from typing import Final, NamedTuple

from wirebroker.protocol.errors import ErrorCode

NOT_ASKED: Final = -(2**31)  # In an authorised-operations field.


class Principal(NamedTuple):
    type: str
    name: str
    by_token: bool = False  # It showed a delegation token, and not its owner's own credentials.

    def __str__(self) -> str:
        return f"{self.type}:{self.name}"

    @staticmethod
    def user(name: str) -> "Principal":
        return Principal("User", name)


ANONYMOUS: Final = Principal.user("ANONYMOUS")
ONESELF: Final = Principal("Broker", "itself")  # Known by identity, so no client can claim it.


class Operation(IntEnum):
    ANY = 1  # Only in a filter.
    ALL = 2  # Only in an ACL.
    READ = 3
    WRITE = 4
    CREATE = 5
    DELETE = 6
    ALTER = 7
    DESCRIBE = 8
    CLUSTER_ACTION = 9
    DESCRIBE_CONFIGS = 10
    ALTER_CONFIGS = 11
    IDEMPOTENT_WRITE = 12
    CREATE_TOKENS = 13
    DESCRIBE_TOKENS = 14
    TWO_PHASE_COMMIT = 15


class Kind(IntEnum):
    ANY = 1  # Only in a filter.
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class Target(NamedTuple):
    kind: Kind
    name: str

    @staticmethod
    def topic(name: str) -> "Target":
        return Target(Kind.TOPIC, name)

    @staticmethod
    def group(group_id: str) -> "Target":
        return Target(Kind.GROUP, group_id)

    @staticmethod
    def transaction(transactional_id: str) -> "Target":
        return Target(Kind.TRANSACTIONAL_ID, transactional_id)


CLUSTER: Final = Target(Kind.CLUSTER, "kafka-cluster")

DENIAL_CODES: Final = {
    Kind.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    Kind.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    Kind.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    Kind.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    Kind.DELEGATION_TOKEN: ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED,
    Kind.USER: ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED,
}

_ON_ALL = Operation.DESCRIBE, Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS
_ON_GROUP = *_ON_ALL, Operation.READ, Operation.DELETE
_TO_SHAPE = Operation.CREATE, Operation.ALTER
# What an authorised-operations field can list.
OPERATIONS_ON: Final = {
    Kind.GROUP: _ON_GROUP,
    Kind.TOPIC: (*_ON_GROUP, *_TO_SHAPE, Operation.WRITE),
    Kind.CLUSTER: (*_ON_ALL, *_TO_SHAPE, Operation.CLUSTER_ACTION, Operation.IDEMPOTENT_WRITE),
}


def as_kafka_writes(member: Operation | Kind) -> str:
    return member.name.title().replace("_", "")
