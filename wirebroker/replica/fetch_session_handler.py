"""The follower's side of a fetch session: builds incremental Fetch requests for one leader."""

from typing import NamedTuple

from wirebroker.protocol.messages import fetch as wire
from wirebroker.protocol.topics import group_by_topic
from wirebroker.replica.fetch_session import INITIAL_EPOCH, NO_SESSION, next_epoch

FetchKey = tuple[bytes, int]  # Topic id and partition index.


class FetchPosition(NamedTuple):
    """A follower's fetch state for one partition, in the order of FetchPartition's fields."""

    leader_epoch: int
    end_offset: int
    last_epoch: int
    start_offset: int
    high_watermark: int


class FetchSessionHandler:
    def __init__(self, partition_max_bytes: int) -> None:
        self._partition_max_bytes = partition_max_bytes
        self._session_id = NO_SESSION
        self._epoch = INITIAL_EPOCH
        self.positions: dict[FetchKey, FetchPosition] = {}  # What the next request is to fetch.
        self._changed: dict[FetchKey, None] = {}  # Since the last request.
        self._was_denied_session = False

    @property
    def expects_new_session(self) -> bool:
        """Whether the next response is likely to create a session."""
        return self._epoch == INITIAL_EPOCH and not self._was_denied_session

    def set_position(self, key: FetchKey, position: FetchPosition | None) -> None:
        """None leaves the partition out of the next request."""
        if position != self.positions.get(key):
            self._changed[key] = None
            if position is None:
                del self.positions[key]
            else:
                self.positions[key] = position

    def fill_request(self, request: wire.Request) -> None:
        """Add the changed partitions. Without `handle_response`, the next request is full."""
        positions = self.positions
        keys = positions if self._epoch == INITIAL_EPOCH else self._changed
        changed = group_by_topic(
            (key[0], self._fetch_partition(key[1], positions[key]))
            for key in keys
            if key in positions
        )
        forgotten = group_by_topic(key for key in keys if key not in positions)
        request.session_id, request.session_epoch = self._session_id, self._epoch
        request.topics = [wire.FetchTopic("", *each) for each in changed.items()]
        request.forgotten_topics_data = [
            wire.ForgottenTopic("", *each) for each in forgotten.items()
        ]
        self._changed = {}
        self.reset()

    def handle_response(self, request: wire.Request, response: wire.Response) -> None:
        if not response.error_code:
            self._session_id = response.session_id
            self._was_denied_session = response.session_id == NO_SESSION
            if response.session_id != NO_SESSION:
                self._epoch = next_epoch(request.session_epoch)

    def reset(self) -> None:
        """Make the next request a full one. It keeps the id, so the leader closes that session."""
        self._epoch = INITIAL_EPOCH

    def _fetch_partition(self, partition: int, position: FetchPosition) -> wire.FetchPartition:
        return wire.FetchPartition(
            partition,
            position.leader_epoch,
            position.end_offset,
            position.last_epoch,
            position.start_offset,
            self._partition_max_bytes,
            high_watermark=position.high_watermark,
        )
