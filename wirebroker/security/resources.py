"""Principals, ACL operations and resources. The enums have Kafka's wire values."""

from enum import IntEnum
from typing import Final, NamedTuple

from wirebroker.protocol.errors import ErrorCode

# In an authorized-operations field that was not requested.
AUTHORIZED_OPERATIONS_OMITTED: Final = -(2**31)


class Principal(NamedTuple):
    type: str
    name: str
    token_authenticated: bool = False  # It authenticated with a delegation token.

    def __str__(self) -> str:
        return f"{self.type}:{self.name}"

    @staticmethod
    def user(name: str) -> "Principal":
        return Principal("User", name)


ANONYMOUS: Final = Principal.user("ANONYMOUS")
# The broker calling itself. Compared by identity, so no client can impersonate it.
LOCAL_BROKER: Final = Principal("Broker", "itself")


class AclOperation(IntEnum):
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


class ResourceType(IntEnum):
    ANY = 1  # Only in a filter.
    TOPIC = 2
    GROUP = 3
    CLUSTER = 4
    TRANSACTIONAL_ID = 5
    DELEGATION_TOKEN = 6
    USER = 7


class Resource(NamedTuple):
    resource_type: ResourceType
    name: str

    @staticmethod
    def topic(name: str) -> "Resource":
        return Resource(ResourceType.TOPIC, name)

    @staticmethod
    def group(group_id: str) -> "Resource":
        return Resource(ResourceType.GROUP, group_id)

    @staticmethod
    def transactional_id(transactional_id: str) -> "Resource":
        return Resource(ResourceType.TRANSACTIONAL_ID, transactional_id)


CLUSTER: Final = Resource(ResourceType.CLUSTER, "kafka-cluster")

DENIAL_CODES: Final = {
    ResourceType.TOPIC: ErrorCode.TOPIC_AUTHORIZATION_FAILED,
    ResourceType.GROUP: ErrorCode.GROUP_AUTHORIZATION_FAILED,
    ResourceType.CLUSTER: ErrorCode.CLUSTER_AUTHORIZATION_FAILED,
    ResourceType.TRANSACTIONAL_ID: ErrorCode.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    ResourceType.DELEGATION_TOKEN: ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED,
    ResourceType.USER: ErrorCode.DELEGATION_TOKEN_AUTHORIZATION_FAILED,
}

_COMMON_OPERATIONS = (
    AclOperation.DESCRIBE,
    AclOperation.DESCRIBE_CONFIGS,
    AclOperation.ALTER_CONFIGS,
)
_GROUP_OPERATIONS = *_COMMON_OPERATIONS, AclOperation.READ, AclOperation.DELETE
_CREATE_AND_ALTER = AclOperation.CREATE, AclOperation.ALTER
# The operations that an authorized-operations field can list.
SUPPORTED_OPERATIONS: Final = {
    ResourceType.GROUP: _GROUP_OPERATIONS,
    ResourceType.TOPIC: (*_GROUP_OPERATIONS, *_CREATE_AND_ALTER, AclOperation.WRITE),
    ResourceType.CLUSTER: (
        *_COMMON_OPERATIONS,
        *_CREATE_AND_ALTER,
        AclOperation.CLUSTER_ACTION,
        AclOperation.IDEMPOTENT_WRITE,
    ),
}


def display_name(member: AclOperation | ResourceType) -> str:
    return member.name.title().replace("_", "")
