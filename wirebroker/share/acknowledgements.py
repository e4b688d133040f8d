"""Acknowledgements: how a member accepts, releases, rejects or renews the records it acquired."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple, Protocol

from wirebroker.protocol.errors import ApiError, ErrorCode


class AcknowledgeType(IntEnum):
    GAP = 0  # No record to deliver: the offset is a transaction marker's, or was compacted.
    ACCEPT = 1
    RELEASE = 2
    REJECT = 3
    RENEW = 4


class Acknowledgement(NamedTuple):
    first: int
    last: int
    ack_type: AcknowledgeType


class AcknowledgementBatch(Protocol):
    """The fields common to ShareFetch and ShareAcknowledge."""

    first_offset: int
    last_offset: int
    acknowledge_types: Sequence[int]  # One for the whole batch, or one per offset.


def check_batches(batches: Sequence[AcknowledgementBatch], *, may_renew: bool) -> None:
    highest, before = AcknowledgeType.RENEW if may_renew else AcknowledgeType.REJECT, -1
    for batch in batches:
        first, last, types = batch.first_offset, batch.last_offset, batch.acknowledge_types
        if not before <= first <= last:
            message = "Acknowledged offsets must be in ascending order."
        elif len(types) not in (1, last - first + 1):
            message = "Give one acknowledge type for a batch, or one for each of its offsets."
        elif min(types) < 0 or max(types) > highest:
            message = "An acknowledge type is 0 to 3, or 4 (renew) in a request with is_renew_ack."
        else:
            before = last
            continue
        raise ApiError(ErrorCode.INVALID_REQUEST, message)


def acknowledgements_in(batch: AcknowledgementBatch) -> Iterator[Acknowledgement]:
    first, types = batch.first_offset, batch.acknowledge_types
    if len(types) == 1:
        yield Acknowledgement(first, batch.last_offset, AcknowledgeType(types[0]))
        return
    for ack_type, same in groupby(types):
        end = first + len(list(same))
        yield Acknowledgement(first, end - 1, AcknowledgeType(ack_type))
        first = end
