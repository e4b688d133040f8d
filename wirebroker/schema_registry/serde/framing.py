"""Confluent's wire format: a schema id before the payload, or a schema's GUID in a header."""

from typing import Literal, NamedTuple, get_args
from uuid import UUID

from wirebroker.client.models import NewRecord, Record

Part = Literal["value", "key"]
SchemaId = int | str  # An id, or a GUID.

PARTS: tuple[Part, ...] = get_args(Part)
MAGIC_ID, _MAGIC_GUID = b"\0", b"\1"
_ID_END, _GUID_END = 5, 17
_HEADERS = {"value": "__value_schema_id", "key": "__key_schema_id"}


class Frame(NamedTuple):
    id: SchemaId
    payload: bytes


def frame_of(record: Record | NewRecord, part: Part) -> Frame | None:
    if (data := record.value if part == "value" else record.key) is None:
        return None
    for name, header in reversed(record.headers):
        if name == _HEADERS[part] and header is not None:
            # Protobuf's message indexes follow the id, so they are in the header too.
            if header.startswith(_MAGIC_GUID) and len(header) >= _GUID_END:
                return Frame(str(UUID(bytes=header[1:_GUID_END])), header[_GUID_END:] + data)
            found = _with_id(header)
            return found and Frame(found.id, found.payload + data)
    return _with_id(data)


def _with_id(data: bytes) -> Frame | None:
    if not data.startswith(MAGIC_ID) or len(data) < _ID_END:
        return None
    # No schema has the id 0, and a small number from a LongSerializer begins with five zeros.
    id = int.from_bytes(data[1:_ID_END], signed=True)
    return Frame(id, data[_ID_END:]) if id > 0 else None


def framed(id: int, payload: bytes) -> bytes:
    return MAGIC_ID + id.to_bytes(_ID_END - 1) + payload


def topic_subject(topic: str, part: Part) -> str:
    """Under TopicNameStrategy, which is the serializers' default."""
    return f"{topic}-{part}"
