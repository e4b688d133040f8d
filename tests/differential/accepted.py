"""Where wirebroker may differ from Kafka. Anything else is a fault, and is fixed in the broker."""

from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.differential.comparison import Difference
from wirebroker.protocol.errors import ErrorCode


class Accepted(NamedTuple):
    field: str
    condition: Callable[[Difference], object]
    reason: str


def _is_refusal(entry):
    return getattr(entry, "error_code", True)


_OF_THE_RAFT_LOG = ("high_watermark", "leader_epoch", "log_end_offset")

ACCEPTED = (
    Accepted(
        "*error_message",
        lambda d: d.ours and _is_refusal(d.kafka_entry),
        "A refusal is explained in our own words, also where Kafka gives none.",
    ),
    Accepted(
        "*error_code",
        lambda d: d.kafka == ErrorCode.UNKNOWN_SERVER_ERROR and d.ours > 0,
        "Bad input that trips an exception in Kafka is refused with a code that names it.",
    ),
    Accepted(
        "DescribeTopicPartitions.topics.topic_authorized_operations",
        lambda d: d.kafka_entry.error_code == ErrorCode.UNKNOWN_SERVER_ERROR,
        "The empty name trips Kafka before it fills this in; we refuse it as any illegal name.",
    ),
    Accepted(
        "DescribeConfigs.results.configs.documentation",
        lambda d: d.request.include_documentation,
        "Kafka's prose is not copied.",
    ),
    Accepted(
        "StreamsGroupHeartbeat.status.status_detail",
        lambda d: d.ours,
        "A status is explained in our own words.",
    ),
    Accepted(
        "StreamsGroupHeartbeat.*_tasks",
        lambda d: d.kafka is None and d.request.active_tasks is not None and not d.request.topology,
        "A member that reports other tasks than it was assigned may have lost that reply.",
    ),
    Accepted(
        "ShareGroupDescribe.groups.group_epoch",
        lambda d: d.ours == d.kafka + 1 and not d.kafka_entry.members,
        "Resetting offsets raises the epoch, which fences acknowledgements from before.",
    ),
    Accepted(
        "ApiVersions.supported_features*",
        lambda d: True,
        "A feature is supported at its finalized level alone.",
    ),
    Accepted(
        "DescribeQuorum.topics.partitions.*",
        lambda d: (
            d.field.endswith(_OF_THE_RAFT_LOG) and not getattr(d.kafka_entry, "error_code", 0)
        ),
        "There is no Raft log: the metadata's version and the controller's term stand in.",
    ),
    Accepted(
        "DescribeQuorum.nodes.listeners.*",
        lambda d: d.ours in ("PLAINTEXT", "<the broker's port>"),
        "The controller has no listener of its own.",
    ),
)


def acceptance_of(difference):
    for accepted in ACCEPTED:
        if fnmatchcase(difference.field, accepted.field) and accepted.condition(difference):
            return accepted
    return None
