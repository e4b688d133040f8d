"""Escapes users' bytes, so that a terminal reads none as a control code or a new line."""

import sys
from datetime import UTC, datetime, timedelta

_FIRST_RAW_BYTE, _LAST_RAW_BYTE = 0xDC80, 0xDCFF  # Where `surrogateescape` puts them.
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_EPOCH = datetime.fromtimestamp(0, UTC)


def printable(text: str) -> str:
    if not text.isprintable():
        text = "".join(each if each.isprintable() else _escape(each) for each in text)
    encoding = sys.stdout.encoding
    return text.encode(encoding, "backslashreplace").decode(encoding)


def quoted(data: bytes | None) -> str:
    if data is None:
        return "null"
    text = data.decode("utf-8", "surrogateescape").replace("\\", "\\\\").replace('"', '\\"')
    return f'"{printable(text)}"'


def format_time(timestamp: int) -> str:
    if timestamp < 0:
        return "-"
    try:
        when = _EPOCH + timedelta(milliseconds=timestamp)
    except OverflowError:
        return f"{timestamp}ms"
    return when.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _escape(character: str) -> str:
    point = ord(character)
    if point < 0x80 or _FIRST_RAW_BYTE <= point <= _LAST_RAW_BYTE:
        return _SHORT_ESCAPES.get(character) or f"\\x{point & 0xFF:02x}"
    return f"\\u{point:04x}" if point <= 0xFFFF else f"\\U{point:08x}"
