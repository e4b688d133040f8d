"""The four codecs. Each library is imported when a batch first needs it.

Unpacking trusts no declared size: it stops once it passes its limit.
"""

import sys
from collections.abc import Callable, Iterator, Mapping
from types import ModuleType
from typing import Any

from wirebroker.host.disk import Bytes
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MalformedMessage, read_unsigned_varint
from wirebroker.records.batch import Codec

MAX_UNPACKED_BYTES = 100 * 1024 * 1024
_PIECE_BYTES = 256 * 1024
_MAX_STREAMS = 100  # gzip members or zstd frames in a batch; clients write one.
# A block costs time however little it holds. Clients fill theirs with 1 KiB or more.
_FREE_BLOCKS, _LEAST_BYTES_PER_BLOCK = 100, 512

_XERIAL_MAGIC = b"\x82SNAPPY\x00"
_XERIAL_HEADER_BYTES = 16
_SNAPPY_MAX_EXPANSION = 22  # Its densest element spends three bytes on 64.
_LZ4_MAGIC = b"\x04\x22\x4d\x18"
_LZ4_HEADER_BYTES = 7  # Without its optional fields.
_LZ4_DICTIONARY_ID, _LZ4_CONTENT_CHECKSUM, _LZ4_CONTENT_SIZE = 0x01, 0x04, 0x08
_LZ4_BLOCK_CHECKSUMS, _LZ4_INDEPENDENT_BLOCKS = 0x10, 0x20
_LZ4_SIZE_MASK = 0x7FFF_FFFF  # The top bit marks a block that is not compressed.


class DecompressedTooLarge(ApiError):
    def __init__(self, limit: int) -> None:
        super().__init__(
            ErrorCode.MESSAGE_TOO_LARGE, f"The batch unpacks to more than {limit} bytes."
        )


def decompress(codec: int, packed: memoryview, limit: int = MAX_UNPACKED_BYTES) -> Bytes:
    if codec == Codec.NONE:
        return packed
    if codec not in _UNPACKERS:
        raise ApiError(ErrorCode.INVALID_RECORD, f"There is no compression codec {codec}.")
    unpacked: bytes | bytearray = b""
    try:
        for count, piece in enumerate(_UNPACKERS[codec](packed, limit)):
            if count > _FREE_BLOCKS + len(unpacked) // _LEAST_BYTES_PER_BLOCK:
                raise ValueError("it is cut into too many tiny blocks")
            if len(unpacked) + len(piece) > limit:
                raise DecompressedTooLarge(limit)
            if count == 1:
                unpacked = bytearray(unpacked)  # Most batches come in one piece, never copied.
            unpacked += piece
    except ValueError as error:
        raise ApiError(
            ErrorCode.INVALID_RECORD, f"The batch is not valid {Codec(codec).name.lower()}: {error}"
        ) from None
    return unpacked


def _streams(
    packed: Bytes, new_unpacker: Callable[[], Any], failure: type[Exception]
) -> Iterator[bytes]:
    """Drives any unpacker that has the interface of `bz2.BZ2Decompressor`, or of zlib's."""
    for _ in range(_MAX_STREAMS):
        unpacker = new_unpacker()
        while not unpacker.eof:
            try:
                piece = unpacker.decompress(packed, _PIECE_BYTES)
            except failure as error:
                raise ValueError(error) from None
            if not piece and not unpacker.eof:
                raise ValueError("it is cut short")
            yield piece
            packed = getattr(unpacker, "unconsumed_tail", b"")
        packed = unpacker.unused_data
        if not packed:
            return
    raise ValueError(f"it holds more than {_MAX_STREAMS} streams")


def _gzip(packed: memoryview, limit: int) -> Iterator[bytes]:
    import zlib

    return _streams(packed, lambda: zlib.decompressobj(wbits=zlib.MAX_WBITS | 16), zlib.error)


def _snappy(packed: memoryview, limit: int) -> Iterator[bytes]:
    import cramjam

    for block in _xerial_blocks(packed) if packed[:8] == _XERIAL_MAGIC else [packed]:
        try:
            # A block is unpacked whole, into as much memory as it declares.
            declared, _ = read_unsigned_varint(block, 0)
            if declared > _SNAPPY_MAX_EXPANSION * len(block):
                raise ValueError(f"{len(block)} bytes cannot unpack to {declared}")
            if declared > limit:
                raise DecompressedTooLarge(limit)
            yield bytes(cramjam.snappy.decompress_raw(bytes(block)))
        except (IndexError, MalformedMessage, cramjam.DecompressionError) as error:
            raise ValueError(error) from None


def _xerial_blocks(packed: memoryview) -> Iterator[memoryview]:
    position = _XERIAL_HEADER_BYTES
    while position < len(packed):
        start = position + 4
        position = start + int.from_bytes(packed[position:start])
        if position > len(packed):
            raise ValueError("it is cut short")
        yield packed[start:position]


def _lz4(packed: memoryview, limit: int) -> Iterator[bytes]:
    import cramjam

    frame = _first_lz4_frame(packed, limit)
    try:
        yield bytes(cramjam.lz4.decompress(frame, 4 * len(frame), max_output_size=limit))
    except cramjam.OutputLimitExceededError:
        raise DecompressedTooLarge(limit) from None
    except cramjam.DecompressionError as error:
        raise ValueError(error) from None


def _first_lz4_frame(packed: memoryview, limit: int) -> memoryview:
    """Java consumers stop at the first end mark, and the library would read on."""
    if len(packed) < _LZ4_HEADER_BYTES or packed[:4] != _LZ4_MAGIC:
        raise ValueError("it does not start with a frame header")
    flags = packed[4]
    if not flags & _LZ4_INDEPENDENT_BLOCKS:
        raise ValueError("its blocks are linked, and Java consumers read only independent ones")
    position = _LZ4_HEADER_BYTES + (8 if flags & _LZ4_CONTENT_SIZE else 0)
    position += 4 if flags & _LZ4_DICTIONARY_ID else 0
    for _ in range(_FREE_BLOCKS + limit // _LEAST_BYTES_PER_BLOCK):
        if position + 4 > len(packed):
            raise ValueError("it is cut short")
        block_header = int.from_bytes(packed[position : position + 4], "little")
        position += 4
        if not block_header:
            return packed[: position + (4 if flags & _LZ4_CONTENT_CHECKSUM else 0)]
        position += (block_header & _LZ4_SIZE_MASK) + (4 if flags & _LZ4_BLOCK_CHECKSUMS else 0)
    raise DecompressedTooLarge(limit)  # A tiny block counts as one of the least size.


def _zstd_module() -> ModuleType:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    return zstd


def _zstd(packed: memoryview, limit: int) -> Iterator[bytes]:
    zstd = _zstd_module()
    return _streams(packed, zstd.ZstdDecompressor, zstd.ZstdError)


_UNPACKERS: Mapping[int, Callable[[memoryview, int], Iterator[bytes]]] = {
    Codec.GZIP: _gzip,
    Codec.SNAPPY: _snappy,
    Codec.LZ4: _lz4,
    Codec.ZSTD: _zstd,
}


def compress(codec: int, records: Bytes, level: int | None = None) -> Bytes:
    """In the framing that every client reads. `level` is the codec's own default unless given."""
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
