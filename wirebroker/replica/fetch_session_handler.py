"""A follower's side of a fetch session: what to ask one leader for next."""

from collections.abc import Mapping
from typing import NamedTuple

from wirebroker.protocol.messages import fetch as wire
from wirebroker.protocol.topics import by_topic
from wirebroker.replica.fetch_sessions import NO_SESSION, OPENING_EPOCH, next_epoch

Key = tuple[bytes, int]  # A topic's id, and a partition.


class FetchPosition(NamedTuple):
    """In the order of FetchPartition's fields."""

    leader_epoch: int
    end_offset: int
    last_epoch: int
    start_offset: int
    high_watermark: int


class FetchSessionHandler:
    def __init__(self, partition_max_bytes: int) -> None:
        self._partition_max_bytes = partition_max_bytes
        self._session_id = NO_SESSION
        self._epoch = OPENING_EPOCH
        self._told: Mapping[Key, FetchPosition] = {}
        self._has_been_refused = False

    @property
    def is_about_to_open(self) -> bool:
        """Whether the next reply is likely to bring a new session's id."""
        return self._epoch == OPENING_EPOCH and not self._has_been_refused

    def fill(self, request: wire.Request, positions: Mapping[Key, FetchPosition]) -> None:
        """Names only what has changed. Unless `note_reply` follows, the next names everything."""
        told = self._told
        changed = by_topic(
            (key[0], self._asked(key[1], position))
            for key, position in positions.items()
            if told.get(key) != position
        )
        request.session_id, request.session_epoch = self._session_id, self._epoch
        request.topics = [wire.FetchTopic("", *each) for each in changed.items()]
        dropped = by_topic(key for key in told if key not in positions)
        request.forgotten_topics_data = [wire.ForgottenTopic("", *each) for each in dropped.items()]
        self.start_over()

    def note_reply(
        self, request: wire.Request, positions: Mapping[Key, FetchPosition], reply: wire.Response
    ) -> None:
        if not reply.error_code:
            self._session_id = reply.session_id
            self._has_been_refused = reply.session_id == NO_SESSION
            if reply.session_id != NO_SESSION:
                self._epoch, self._told = next_epoch(request.session_epoch), positions

    def start_over(self) -> None:
        """The id is kept, since naming it has the leader close the old session."""
        self._epoch, self._told = OPENING_EPOCH, {}

    def _asked(self, partition: int, position: FetchPosition) -> wire.FetchPartition:
        return wire.FetchPartition(
            partition,
            position.leader_epoch,
            position.end_offset,
            position.last_epoch,
            position.start_offset,
            self._partition_max_bytes,
            high_watermark=position.high_watermark,
        )
