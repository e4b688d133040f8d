"""Any bytes are a batch that can be read back or an `ApiError`, and the walk stays in bounds.

docs/develop/development.md has the command, which preloads AddressSanitizer.
"""

import ctypes
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

import atheris

from fuzz import sanitized_walk
from fuzz.running import fuzz
from fuzz.sources import ignore_compiled_modules

ignore_compiled_modules()
walk = sanitized_walk.install()

with atheris.instrument_imports(include=["wirebroker.records"]):
    from wirebroker.protocol.errors import ApiError
    from wirebroker.records.batch import HEADER_BYTES, Codec, assemble_batch, read_header
    from wirebroker.records.compression import compress
    from wirebroker.records.record import build_batch, read_records
    from wirebroker.records.validation import ValidationPolicy, read_single_batch, validate

_NOW_MS = 1_700_000_000_000
_LIMIT_BYTES = 1024 * 1024
# The first byte of an input holds these choices.
_KEYED, _APPEND_TIME, _MEND_CRC, _PACK = 1, 2, 4, 8


def check_one(data: bytes) -> None:
    if not data:
        return
    choices, records = data[0], data[1:]
    _walk_alone(records[HEADER_BYTES:])
    if choices & _MEND_CRC and len(records) >= HEADER_BYTES:  # Or little would get past the CRC.
        header, body = read_header(records), records[HEADER_BYTES:]
        records = bytes(
            assemble_batch(header, compress(header.codec, body) if choices & _PACK else body).data
        )
    policy = ValidationPolicy(
        max_batch_bytes=_LIMIT_BYTES,
        max_decompressed_record_bytes=_LIMIT_BYTES,
        requires_keys=bool(choices & _KEYED),
        uses_log_append_time=bool(choices & _APPEND_TIME),
        max_past_ms=2**63 - 1,
        max_future_ms=3_600_000,
    )
    try:
        stored = validate(read_single_batch(memoryview(records)), policy, _NOW_MS, _LIMIT_BYTES)
    except ApiError:
        return
    read = list(read_records(stored))
    assert stored.has_valid_crc()
    assert len(read) == stored.header.record_count
    assert all(record.timestamp <= stored.header.max_timestamp for record in read)
    assert not policy.requires_keys or all(record.key is not None for record in read)


def _walk_alone(body: bytes) -> None:
    # Python ends bytes with a spare zero, which would hide a read one past the end.
    exact = memoryview((ctypes.c_ubyte * len(body)).from_buffer_copy(body)).cast("B")
    with suppress(walk.MalformedRecord):
        walk.scan_records(exact)
    with suppress(walk.MalformedRecord):
        walk.RecordCursor(exact).seek(1, 2)


def _seeds() -> Iterator[bytes]:
    plain = build_batch([(b"key", b"value" * 30), (None, b""), (b"k", None)], _NOW_MS)
    for codec in Codec:
        header = replace(plain.header, attributes=codec)
        yield bytes([_MEND_CRC]) + assemble_batch(header, compress(codec, plain.body)).data
        yield bytes([_MEND_CRC | _PACK]) + assemble_batch(header, plain.body).data


if __name__ == "__main__":
    fuzz(check_one, _seeds())
