"""Producer state snapshots, in Kafka's .snapshot format.

Kafka writes one entry per producer, so it loses four of the five retained batches on restart. We
write one entry per retained batch, oldest first; Kafka's reader keeps the last.
"""

import struct

from crc32c import crc32c

from wirebroker.log.producer_state import BatchMetadata, ProducerState, ProducerStateManager

SUFFIX = ".snapshot"
_VERSION = 1
_HEADER = struct.Struct(">hI")  # Version, and the CRC of the rest of the file.
_COUNT_BYTES = 4
_ENTRY = struct.Struct(">qhiqiqiq")
_NO_BATCH = BatchMetadata(-1, -1, 0, -1)


def encode_snapshot(producers: ProducerStateManager) -> bytes:
    entries = []
    for producer_id, state in producers.states.items():
        *earlier, last = state.batches or [_NO_BATCH]
        start = -1 if state.transaction_first_offset is None else state.transaction_first_offset
        entries += [
            _ENTRY.pack(producer_id, state.epoch, *metadata, state.coordinator_epoch, start)
            for metadata in (*earlier, last._replace(timestamp=state.last_timestamp))
        ]
    body = len(entries).to_bytes(_COUNT_BYTES) + b"".join(entries)
    return _HEADER.pack(_VERSION, crc32c(body)) + body


def decode_snapshot(content: bytes | None) -> ProducerStateManager | None:
    """Returns None if the snapshot is missing or corrupt."""
    if content is None or len(content) < _HEADER.size + _COUNT_BYTES:
        return None
    body = content[_HEADER.size :]
    if _HEADER.unpack_from(content) != (_VERSION, crc32c(body)):
        return None
    states: dict[int, ProducerState] = {}
    for producer_id, epoch, *batch, coordinator_epoch, start in _ENTRY.iter_unpack(
        body[_COUNT_BYTES:]
    ):
        state, metadata = (
            states.setdefault(producer_id, ProducerState(epoch)),
            BatchMetadata(*batch),
        )
        if metadata.last_offset >= 0:
            state.batches.append(metadata)
        state.last_timestamp, state.coordinator_epoch = metadata.timestamp, coordinator_epoch
        state.transaction_first_offset = None if start < 0 else start
    return ProducerStateManager(states)
