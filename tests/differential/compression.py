"""Each codec in each framing that clients use, written without wirebroker's own code."""

import gzip
import io
import struct
from collections.abc import Callable
from typing import NamedTuple

import lz4.frame
import snappy
import zstandard

_XERIAL_HEADER = b"\x82SNAPPY\0" + struct.pack(">ii", 1, 1)
_XERIAL_BLOCK_BYTES = 700


class Codec(NamedTuple):
    id: int
    compress: Callable[[bytes], bytes]


def _gzip(data):
    return gzip.compress(data, mtime=0)


def _xerial(data):
    starts = range(0, len(data), _XERIAL_BLOCK_BYTES)
    blocks = [snappy.compress(data[start : start + _XERIAL_BLOCK_BYTES]) for start in starts]
    return _XERIAL_HEADER + b"".join(struct.pack(">i", len(block)) + block for block in blocks)


def _lz4(**options):
    return lambda data: lz4.frame.compress(data, block_linked=False, **options)


def _zstd(**options):
    return lambda data: zstandard.ZstdCompressor(**options).compress(data)


def _in_halves(compress):
    return lambda data: compress(data[: len(data) // 2]) + compress(data[len(data) // 2 :])


CODECS = {
    "none": Codec(0, bytes),
    "gzip": Codec(1, _gzip),
    "gzip in two members": Codec(1, _in_halves(_gzip)),
    "snappy": Codec(2, snappy.compress),
    "snappy xerial": Codec(2, _xerial),
    "lz4": Codec(3, _lz4(store_size=False)),
    "lz4 with checksums": Codec(3, _lz4(content_checksum=True, block_checksum=True)),
    "zstd": Codec(4, _zstd()),
    "zstd without size": Codec(4, _zstd(write_content_size=False, write_checksum=True)),
    "zstd in two frames": Codec(4, _in_halves(_zstd())),
}
BEFORE_ZSTD = [name for name, codec in CODECS.items() if codec.id < 4]


def decompress(codec_id, data):
    return (bytes, gzip.decompress, _unsnappy, lz4.frame.decompress, _unzstd)[codec_id](data)


def _unsnappy(data):
    if not data.startswith(_XERIAL_HEADER[:8]):
        return snappy.decompress(data)
    stream, plain = io.BytesIO(data[len(_XERIAL_HEADER) :]), b""
    while size := stream.read(4):
        plain += snappy.decompress(stream.read(int.from_bytes(size)))
    return plain


def _unzstd(data):
    return zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True).read()
