"""Unclean recovery: after every eligible leader replica has crashed, the longest log leads."""

from collections.abc import Mapping, Sequence

from wirebroker.controller.controller import Controller
from wirebroker.controller.elections import change_partition, recovery_candidates, with_sole_leader
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import MetadataImage, PartitionState
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.internal import ListLogEnds

LogEnd = tuple[int, int]  # The leader epoch of the last batch, and the log end offset.


async def elect_longest_logs(controller: Controller, peers: Peers) -> None:
    """Raises `ApiError` if some partition needs another attempt."""
    image = controller.image
    candidates = {
        state: node_ids
        for state in image.under_replicated_partitions()
        if (node_ids := recovery_candidates(image, state))
    }
    if not candidates:
        return
    ends: dict[int, dict[PartitionState, LogEnd]] = {}
    failure: ApiError | None = None
    for node_id in image.nodes:
        if states := [state for state, node_ids in candidates.items() if node_id in node_ids]:
            try:
                ends[node_id] = await _fetch_log_ends(peers, image, node_id, states)
            except ApiError as error:
                failure = error

    def decide(delta: MetadataDelta) -> None:
        now = delta.image
        unchanged = [each for each in ends if now.nodes.get(each) == image.nodes[each]]
        for state, node_ids in candidates.items():
            is_same = (
                image.topics[state.topic].id in now.topic_names
                and now.partition(state.topic, state.partition) == state
            )
            if is_same and all(each in unchanged for each in node_ids):
                longest = _longest({each: ends[each][state] for each in node_ids})
                change_partition(delta, with_sole_leader(state, longest))

    await controller.decide(decide)
    if failure:
        raise failure


def _longest(ends: Mapping[int, LogEnd]) -> int:
    """An empty log has no epoch, but all below its end was committed before it was deleted."""
    committed = max((offset for epoch, offset in ends.values() if epoch < 0), default=0)
    return max((each for each in ends if ends[each][1] >= committed), key=ends.__getitem__)


async def _fetch_log_ends(
    peers: Peers, image: MetadataImage, node_id: int, states: Sequence[PartitionState]
) -> dict[PartitionState, LogEnd]:
    request = ListLogEnds(
        image.nodes[node_id].epoch,
        [image.topics[state.topic].id for state in states],
        [state.partition for state in states],
    )
    reply = await peers.call(node_id, request)
    if reply.error_code:
        raise ApiError(ErrorCode(reply.error_code), f"Broker {node_id} has not opened its logs.")
    return dict(zip(states, zip(reply.epochs, reply.end_offsets, strict=True), strict=True))
