"""Producer state as of one offset, in Kafka's .snapshot format.

Kafka writes one entry for each producer, so it forgets four of five batches when it restarts. We
write one for each remembered batch, oldest first; Kafka's reader keeps the last.
"""

import struct

from crc32c import crc32c

from wirebroker.log.producer_state import BatchMetadata, ProducerState, ProducerStateManager

SUFFIX = ".snapshot"
_VERSION = 1
_START = struct.Struct(">hI")  # Version, and the CRC of all that follows.
_COUNT_BYTES = 4
_ENTRY = struct.Struct(">qhiqiqiq")
_NO_BATCH = BatchMetadata(-1, -1, 0, -1)


def encode_snapshot(producers: ProducerStateManager) -> bytes:
    entries = []
    for producer_id, state in producers.states.items():
        *earlier, last = state.batches or [_NO_BATCH]
        start = -1 if state.transaction_start is None else state.transaction_start
        entries += [
            _ENTRY.pack(producer_id, state.epoch, *written, state.coordinator_epoch, start)
            for written in (*earlier, last._replace(timestamp=state.last_timestamp))
        ]
    body = len(entries).to_bytes(_COUNT_BYTES) + b"".join(entries)
    return _START.pack(_VERSION, crc32c(body)) + body


def decode_snapshot(content: bytes | None) -> ProducerStateManager | None:
    """None if it is missing or damaged."""
    if content is None or len(content) < _START.size + _COUNT_BYTES:
        return None
    body = content[_START.size :]
    if _START.unpack_from(content) != (_VERSION, crc32c(body)):
        return None
    states: dict[int, ProducerState] = {}
    for producer_id, epoch, *batch, coordinator, start in _ENTRY.iter_unpack(body[_COUNT_BYTES:]):
        state, written = states.setdefault(producer_id, ProducerState(epoch)), BatchMetadata(*batch)
        if written.last_offset >= 0:
            state.batches.append(written)
        state.last_timestamp, state.coordinator_epoch = written.timestamp, coordinator
        state.transaction_start = None if start < 0 else start
    return ProducerStateManager(states)
