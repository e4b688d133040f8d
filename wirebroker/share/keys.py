"""The share partition key: a share partition is one group's state for one topic partition."""

import re
from typing import NamedTuple

from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import id_from_text, id_to_text

NO_OFFSET = -1  # A start offset that share.auto.offset.reset has not chosen yet.
INITIAL_EPOCH, FINAL_EPOCH = 0, -1  # Of a share session.


class SharePartitionKey(NamedTuple):
    group_id: str
    topic_id: bytes
    partition: int

    def __str__(self) -> str:
        """The coordinator key, whose hash selects a partition of the share state topic."""
        return f"{self.group_id}:{id_to_text(self.topic_id)}:{self.partition}"

    @staticmethod
    def parse(text: str) -> "SharePartitionKey":
        match = re.fullmatch(r"(?s)(.*):([\w-]{22})(?:==)?:([-+]?\d{1,10}):*", text, re.ASCII)
        if not (match and match[1].strip() and -(2**31) <= int(match[3]) < 2**31):
            raise ApiError(ErrorCode.INVALID_REQUEST, "A share key is group:topic id:partition.")
        return SharePartitionKey(match[1], id_from_text(match[2]), int(match[3]))
