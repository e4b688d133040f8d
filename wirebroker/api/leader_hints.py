"""A refusal may name the partition's present leader, which saves a Metadata call (KIP-951)."""

from collections.abc import Collection

from wirebroker.api.request_context import Call
from wirebroker.metadata.image import Address
from wirebroker.protocol.errors import ErrorCode


def leader_and_epoch(call: Call, topic: str | bytes, index: int) -> tuple[int, int] | None:
    """`topic` is a name or an id."""
    name = call.image.topic_names.get(topic) if isinstance(topic, bytes) else topic
    if name is None or not call.image.has_partition(name, index):
        return None
    state = call.image.partition(name, index)
    return state.leader, state.leader_epoch


def has_leader_moved(code: int) -> bool:
    return code in (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)


def addresses_of(call: Call, node_ids: Collection[int]) -> list[Address]:
    addresses = call.image.addresses(call.caller.listener) if node_ids else []
    return [address for address in addresses if address.node_id in node_ids]
