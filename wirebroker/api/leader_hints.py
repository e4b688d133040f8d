"""Leader hints (KIP-951): an error can name the current leader, saving a Metadata request."""

from collections.abc import Collection

from wirebroker.api.request_context import RequestContext
from wirebroker.metadata.image import BrokerAddress
from wirebroker.protocol.errors import ErrorCode


def leader_and_epoch(
    context: RequestContext, topic: str | bytes, index: int
) -> tuple[int, int] | None:
    """`topic` is a name or an id."""
    name = context.image.topic_names.get(topic) if isinstance(topic, bytes) else topic
    if name is None or not context.image.has_partition(name, index):
        return None
    state = context.image.partition(name, index)
    return state.leader, state.leader_epoch


def has_leader_moved(code: int) -> bool:
    return code in (ErrorCode.NOT_LEADER_OR_FOLLOWER, ErrorCode.FENCED_LEADER_EPOCH)


def addresses_of(context: RequestContext, node_ids: Collection[int]) -> list[BrokerAddress]:
    addresses = context.image.addresses(context.caller.listener) if node_ids else []
    return [address for address in addresses if address.node_id in node_ids]
