"""The compiled walk, the same file run as Python, and kafka-python must all agree."""

import importlib.util
from pathlib import Path

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from kafka.record.default_records import DefaultRecordBatchBuilder

from tests.support.batches import batches_in
from tests.support.mangling import edits, mangled
from wirebroker.records import walk as installed
from wirebroker.records.batch import HEADER_BYTES, Codec
from wirebroker.records.record import build_batch, read_records
from wirebroker.records.validation import read_single_batch
from wirebroker.server.process import IS_COMPILED

_spec = importlib.util.spec_from_file_location("walk", Path(installed.__file__).parent / "walk.py")
source = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(source)

POSITIONS = ("start", "end", "size", "timestamp_delta", "offset_delta", "content_start")
SPANS = ("key_start", "key_size", "value_start", "value_size")

optional_bytes = st.none() | st.binary(max_size=6) | st.just(b"long" * 40)
headers = st.lists(st.tuples(st.sampled_from(["", "é", "name"]), optional_bytes), max_size=2)
rows = st.lists(
    st.tuples(st.integers(0, 2**63 - 1), optional_bytes, optional_bytes, headers),
    min_size=1,
    max_size=5,
)
int64 = st.integers(-(2**63), 2**63 - 1)


def built_by_kafka_python(records, codec=Codec.NONE):
    builder = DefaultRecordBatchBuilder(2, codec, False, -1, -1, -1, 2**31 - 1)
    for offset, record in enumerate(records):
        builder.append(offset, *record)
    return bytes(builder.build())


def all_seen_by(walk, body, sought):
    def steps():
        cursor = walk.RecordCursor(body)
        while cursor.advance():
            yield [getattr(cursor, name) for name in POSITIONS + SPANS]
        yield walk.scan_records(body)
        cursor = walk.RecordCursor(body)
        yield cursor.seek(*sought), cursor.start

    seen = []
    try:
        seen += steps()
    except walk.MalformedRecord as error:
        seen.append(str(error))
    return seen


bodies = rows.map(lambda records: built_by_kafka_python(records)[HEADER_BYTES:])


@pytest.mark.skipif(not IS_COMPILED, reason="the walk has not been compiled")
@settings(max_examples=400)
@given(bodies | st.builds(mangled, bodies, edits) | st.binary(max_size=30), st.tuples(int64, int64))
@example(b"\x1e\0" + b"\xff" * 9 + b"\x7f" + b"\0\1\1\0", (0, 0))  # The least timestamp.
@example(b"\x14\0\0\xfd\xff\xff\xff\x0f\1\1\0", (0, 0))  # The number that tells C of an error.
def test_the_compiled_walk_sees_what_its_source_sees(body, sought):
    assert all_seen_by(installed, body, sought) == all_seen_by(source, body, sought)


@pytest.mark.parametrize("walk", [installed, source], ids=["installed", "source"])
@given(rows)
def test_the_survey_sums_up_a_batch_from_kafka_python(walk, records):
    body = built_by_kafka_python(records)[HEADER_BYTES:]
    count, earliest, latest, _, all_keyed, in_order = walk.scan_records(body)
    deltas = [timestamp - records[0][0] for timestamp, *_ in records]
    assert (count, earliest, latest, in_order) == (len(records), min(deltas), max(deltas), True)
    assert all_keyed == all(key is not None for _, key, *_ in records)
    with pytest.raises(walk.MalformedRecord):
        walk.scan_records(body[:-1])


@given(rows, st.sampled_from(Codec))
def test_we_read_the_records_that_kafka_python_wrote(records, codec):
    batch = read_single_batch(memoryview(built_by_kafka_python(records, codec)))
    assert batch.has_valid_crc()
    assert list(read_records(batch)) == [(n, *record[:3]) for n, record in enumerate(records)]


@given(st.lists(st.tuples(optional_bytes, optional_bytes), min_size=1, max_size=5))
def test_kafka_python_reads_the_records_that_we_wrote(pairs):
    (batch,) = batches_in(build_batch(pairs, 1234).data)
    read = [(record.offset, record.timestamp, record.key, record.value) for record in batch]
    assert read == [(offset, 1234, *pair) for offset, pair in enumerate(pairs)]
