"""Transaction markers: the control batches that commit or abort a transaction in a partition."""

import struct
from typing import NamedTuple

from wirebroker.records.batch import CONTROL, Batch
from wirebroker.records.record import ProducerIdAndEpoch, build_batch, read_records

_KEY = struct.Struct(">hh")  # Version, then 0 for an abort or 1 for a commit.
_VALUE = struct.Struct(">hi")  # Version, coordinator epoch.


class EndTransactionMarker(NamedTuple):
    producer: ProducerIdAndEpoch
    committed: bool
    coordinator_epoch: int


def build_marker(marker: EndTransactionMarker, timestamp: int) -> Batch:
    pair = _KEY.pack(0, marker.committed), _VALUE.pack(0, marker.coordinator_epoch)
    return build_batch([pair], timestamp, marker.producer, CONTROL)


def read_marker(batch: Batch) -> EndTransactionMarker | None:
    """Returns None for a data batch, and for a control batch that compaction has emptied."""
    header = batch.header
    record = next(read_records(batch), None) if header.is_control else None
    if record is None or record.key is None or record.value is None:
        return None
    return EndTransactionMarker(
        ProducerIdAndEpoch(header.producer_id, header.producer_epoch),
        committed=_KEY.unpack_from(record.key)[1] == 1,
        coordinator_epoch=_VALUE.unpack_from(record.value)[1],
    )
