"""The operations that exist on each kind of resource. With no authorizer, all are allowed."""

from enum import IntFlag

NOT_ASKED = -(2**31)
NO_AUTHORIZER = "The broker has no authorizer, so it keeps no ACLs and allows everything."


class Operation(IntFlag):
    """Each is the bit of Kafka's number for it, as in an authorised-operations field."""

    READ = 1 << 3
    WRITE = 1 << 4
    CREATE = 1 << 5
    DELETE = 1 << 6
    ALTER = 1 << 7
    DESCRIBE = 1 << 8
    CLUSTER_ACTION = 1 << 9
    DESCRIBE_CONFIGS = 1 << 10
    ALTER_CONFIGS = 1 << 11
    IDEMPOTENT_WRITE = 1 << 12


_ON_ALL = Operation.DESCRIBE | Operation.DESCRIBE_CONFIGS | Operation.ALTER_CONFIGS
ON_GROUP = _ON_ALL | Operation.READ | Operation.DELETE
ON_TOPIC = ON_GROUP | Operation.WRITE | Operation.CREATE | Operation.ALTER
ON_CLUSTER = (
    _ON_ALL
    | Operation.CREATE
    | Operation.ALTER
    | Operation.CLUSTER_ACTION
    | Operation.IDEMPOTENT_WRITE
)
