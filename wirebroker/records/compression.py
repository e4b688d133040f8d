"""Compression codecs: gzip, snappy, lz4 and zstd. Each library is imported on first use.

Decompression does not trust declared sizes: it stops as soon as the output exceeds the limit.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from wirebroker.host.disk import Bytes
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage, read_unsigned_varint
from wirebroker.records.batch import Codec

MAX_DECOMPRESSED_BYTES = 100 * 1024 * 1024
_PIECE_BYTES = 256 * 1024
_MAX_STREAMS = 100  # gzip members or zstd frames in a batch; clients write one.
# Each block costs CPU time even if it is tiny. Clients write blocks of 1 KiB or more.
_EXEMPT_BLOCKS, _MIN_BYTES_PER_BLOCK = 100, 512

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_SNAPPY_MAX_EXPANSION = 22  # Snappy's most compact element encodes 64 bytes in three.
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_HEADER_BYTES = 7  # Without its optional fields.
_LZ4_DICTIONARY_ID, _LZ4_CONTENT_CHECKSUM, _LZ4_CONTENT_SIZE = 0x01, 0x04, 0x08
_LZ4_BLOCK_CHECKSUMS, _LZ4_INDEPENDENT_BLOCKS = 0x10, 0x20
_LZ4_SIZE_MASK = 0x7FFF_FFFF  # The top bit marks a block that is not compressed.


class DecompressedTooLarge(ApiError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            ErrorCode.MESSAGE_TOO_LARGE, f"The batch decompresses to more than {limit} bytes."
        )


def decompress(codec: int, compressed: memoryview, limit: int = MAX_DECOMPRESSED_BYTES) -> Bytes:
    if codec == Codec.NONE:
        return compressed
    if codec not in _DECOMPRESSORS:
        raise ApiError(ErrorCode.INVALID_RECORD, f"There is no compression codec {codec}.")
    output: bytes | bytearray = b""
    try:
        for count, piece in enumerate(_DECOMPRESSORS[codec](compressed, limit)):
            if count > _EXEMPT_BLOCKS + len(output) // _MIN_BYTES_PER_BLOCK:
                raise ValueError("it has too many tiny blocks")
            if len(output) + len(piece) > limit:
                raise DecompressedTooLarge(limit)
            if count == 1:
                output = bytearray(output)  # Most batches are one piece and need no copy.
            output += piece
    except ValueError as error:
        raise ApiError(
            ErrorCode.INVALID_RECORD, f"The batch is not valid {Codec(codec).name.lower()}: {error}"
        ) from None
    return output


def _decompress_streams(
    compressed: Bytes, new_decompressor: Callable[[], Any], error_type: type[Exception]
) -> Iterator[bytes]:
    """Run a decompressor that has the interface of `bz2.BZ2Decompressor` or of zlib's."""
    for _ in range(_MAX_STREAMS):
        decompressor = new_decompressor()
        while not decompressor.eof:
            try:
                piece = decompressor.decompress(compressed, _PIECE_BYTES)
            except error_type as error:
                raise ValueError(error) from None
            if not piece and not decompressor.eof:
                raise ValueError("it is truncated")
            yield piece
            compressed = getattr(decompressor, "unconsumed_tail", b"")
        compressed = decompressor.unused_data
        if not compressed:
            return
    raise ValueError(f"it holds more than {_MAX_STREAMS} streams")


def _gzip(compressed: memoryview, limit: int) -> Iterator[bytes]:
    import zlib

    return _decompress_streams(
        compressed, lambda: zlib.decompressobj(wbits=zlib.MAX_WBITS | 16), zlib.error
    )


def _snappy(compressed: memoryview, limit: int) -> Iterator[bytes]:
    import cramjam

    for block in _xerial_blocks(compressed) if compressed[:8] == _XERIAL_MAGIC else [compressed]:
        try:
            # The library allocates the block's declared size, so check that first.
            declared, _ = read_unsigned_varint(block, 0)
            if declared > _SNAPPY_MAX_EXPANSION * len(block):
                raise ValueError(f"{len(block)} bytes cannot decompress to {declared}")
            if declared > limit:
                raise DecompressedTooLarge(limit)
            yield bytes(cramjam.snappy.decompress_raw(bytes(block)))
        except (IndexError, MalformedMessage, cramjam.DecompressionError) as error:
            raise ValueError(error) from None


def _xerial_blocks(compressed: memoryview) -> Iterator[memoryview]:
    position = _XERIAL_HEADER_BYTES
    while position < len(compressed):
        start = position + 4
        position = start + int.from_bytes(compressed[position:start])
        if position > len(compressed):
            raise ValueError("it is truncated")
        yield compressed[start:position]


def _lz4(compressed: memoryview, limit: int) -> Iterator[bytes]:
    import cramjam

    frame = _first_lz4_frame(compressed, limit)
    try:
        yield bytes(cramjam.lz4.decompress(frame, 4 * len(frame), max_output_size=limit))
    except cramjam.OutputLimitExceededError:
        raise DecompressedTooLarge(limit) from None
    except cramjam.DecompressionError as error:
        raise ValueError(error) from None


def _first_lz4_frame(compressed: memoryview, limit: int) -> memoryview:
    """Return the first frame. Java consumers stop at its end mark; the library would continue."""
    if len(compressed) < _LZ4_HEADER_BYTES or compressed[:4] != _LZ4_MAGIC:
        raise ValueError("it does not start with a frame header")
    flags = compressed[4]
    if not flags & _LZ4_INDEPENDENT_BLOCKS:
        raise ValueError("its blocks are linked, and Java consumers read only independent ones")
    position = _LZ4_HEADER_BYTES + (8 if flags & _LZ4_CONTENT_SIZE else 0)
    position += 4 if flags & _LZ4_DICTIONARY_ID else 0
    for _ in range(_EXEMPT_BLOCKS + limit // _MIN_BYTES_PER_BLOCK):
        if position + 4 > len(compressed):
            raise ValueError("it is truncated")
        block_header = int.from_bytes(compressed[position : position + 4], "little")
        position += 4
        if not block_header:
            return compressed[: position + (4 if flags & _LZ4_CONTENT_CHECKSUM else 0)]
        position += (block_header & _LZ4_SIZE_MASK) + (4 if flags & _LZ4_BLOCK_CHECKSUMS else 0)
    raise DecompressedTooLarge(limit)  # Each block counts as at least the minimum size.


def _zstd_module() -> ModuleType:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _zstd(compressed: memoryview, limit: int) -> Iterator[bytes]:
    zstd = _zstd_module()
    return _decompress_streams(compressed, zstd.ZstdDecompressor, zstd.ZstdError)


_DECOMPRESSORS: Mapping[int, Callable[[memoryview, int], Iterator[bytes]]] = {
    Codec.GZIP: _gzip,
    Codec.SNAPPY: _snappy,
    Codec.LZ4: _lz4,
    Codec.ZSTD: _zstd,
}


def compress(codec: int, records: Bytes, level: int | None = None) -> Bytes:
    """Compress in the framing that all clients read. `level` defaults to the codec's default."""
    if codec == Codec.GZIP:
        import zlib

        return zlib.compress(records, -1 if level is None else level, wbits=zlib.MAX_WBITS | 16)
    if codec == Codec.SNAPPY:
        import cramjam

        block = bytes(cramjam.snappy.compress_raw(bytes(records)))
        versions = (1).to_bytes(4) * 2
        return _XERIAL_MAGIC + versions + len(block).to_bytes(4) + block
    if codec == Codec.LZ4:
        import cramjam

        compressor = cramjam.lz4.Compressor(level or 0, content_checksum=False, block_linked=False)
        compressor.compress(bytes(records))
        return bytes(compressor.finish())
    if codec == Codec.ZSTD:
        return bytes(_zstd_module().compress(records, level))
    return records
