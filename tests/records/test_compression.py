import tracemalloc
from random import Random

import kafka.codec as theirs
import lz4.frame
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.mangling import edits, mangled
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.records.batch import Codec
from wirebroker.records.compression import DecompressedTooLarge, compress, decompress

MIB = 1024 * 1024
FORMATS = {
    "gzip": (Codec.GZIP, theirs.gzip_encode, theirs.gzip_decode),
    "xerial snappy": (Codec.SNAPPY, theirs.snappy_encode, theirs.snappy_decode),
    "raw snappy": (Codec.SNAPPY, lambda d: theirs.snappy_encode(d, False), theirs.snappy_decode),
    "lz4": (Codec.LZ4, theirs.lz4_encode, theirs.lz4_decode),
    "zstd": (Codec.ZSTD, theirs.zstd_encode, theirs.zstd_decode),
}
every_format = pytest.mark.parametrize(("codec", "encode", "decode"), FORMATS.values(), ids=FORMATS)

# Around the size of the pieces that are unpacked at a time, both dense and not.
sizes = st.integers(1, 300) | st.sampled_from([2**18 - 1, 2**18, 2**18 + 1, 2**19])
contents = st.builds(
    lambda size, period: (Random(size).randbytes(period) * (size // period + 1))[:size],
    sizes,
    st.sampled_from([1, 50, 2**19]),
)


@every_format
@settings(max_examples=25)
@given(content=contents)
def test_each_side_unpacks_what_the_other_packed(codec, encode, decode, content):
    packed = memoryview(encode(content))
    assert decompress(codec, packed, len(content)) == content
    assert decode(bytes(compress(codec, memoryview(content)))) == content
    with pytest.raises(DecompressedTooLarge):
        decompress(codec, packed, len(content) - 1)


@every_format
@settings(max_examples=60)
@given(changes=edits)
def test_mangled_bytes_unpack_within_the_limit_or_are_refused(codec, encode, decode, changes):
    packed = mangled(encode(b"some records " * 20), changes)
    try:
        outcome = len(decompress(codec, memoryview(packed), 1000)) <= 1000
    except ApiError as error:
        outcome = error.code
    assert outcome in (True, ErrorCode.INVALID_RECORD, ErrorCode.MESSAGE_TOO_LARGE)


@every_format
def test_a_stream_cut_short_is_invalid(codec, encode, decode):
    packed = memoryview(encode(b"some records " * 20))
    for size in range(17, len(packed)):  # A xerial header alone is a stream of nothing.
        with pytest.raises(ApiError, match="is not valid"):
            decompress(codec, packed[:size])


@every_format
def test_a_bomb_is_refused_without_being_unpacked(codec, encode, decode):
    packed = memoryview(encode(bytes(16 * MIB)))
    tracemalloc.start()
    try:
        with pytest.raises(DecompressedTooLarge):
            decompress(codec, packed, MIB)
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("codec", [Codec.GZIP, Codec.ZSTD])
def test_a_batch_may_hold_a_hundred_streams_and_no_more(codec):
    stream = compress(codec, b"x" * 1000)
    assert decompress(codec, memoryview(stream * 100)) == b"x" * 100_000
    with pytest.raises(ApiError, match="more than 100 streams"):
        decompress(codec, memoryview(stream * 101))


def test_snappy_blocks_may_be_as_small_as_javas_smallest_but_not_tiny():
    content = bytes(500_000)
    assert (
        decompress(Codec.SNAPPY, memoryview(theirs.snappy_encode(content, True, 1024))) == content
    )
    with pytest.raises(ApiError, match="tiny blocks"):
        decompress(Codec.SNAPPY, memoryview(theirs.snappy_encode(content[:2000], True, 10)))


@pytest.mark.parametrize("option", ["store_size", "content_checksum", "block_checksum"])
def test_what_follows_the_first_lz4_frame_is_ignored_as_java_ignores_it(option):
    content = Random(0).randbytes(70_000) + bytes(70_000)  # Blocks both stored and compressed.
    frame = lz4.frame.compress(content, block_linked=False, **{"store_size": False, option: True})
    for rest in (b"", b"junk", frame):
        assert decompress(Codec.LZ4, memoryview(frame + rest)) == content


def test_tiny_lz4_blocks_count_against_the_limit():
    header = lz4.frame.compress(b"x", block_linked=False, store_size=False)[:7]
    frame = memoryview(header + b"\x01\x00\x00\x80x" * 1000 + bytes(4))
    assert decompress(Codec.LZ4, frame) == b"x" * 1000
    with pytest.raises(DecompressedTooLarge):
        decompress(Codec.LZ4, frame, 100_000)
