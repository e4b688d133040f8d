"""Encodes JSON under a subject, for `produce`, seeds, the HTTP API and `Cluster`."""

import json
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, Self

from wirebroker.client.models import Encoding, NewRecord
from wirebroker.host.machine import RunInThread
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.schema_registry.client import resolver
from wirebroker.schema_registry.client.client import RegistryClient
from wirebroker.schema_registry.formats.codec import AmbiguousData, Codec, InvalidData
from wirebroker.schema_registry.models import Version
from wirebroker.schema_registry.serde.framing import Part, frame_of, framed
from wirebroker.schema_registry.state import LATEST

_STEP_RECORDS = 200


class EncodingError(ApiError):
    def __init__(self, position: int, problem: str) -> None:
        super().__init__(ErrorCode.INVALID_RECORD, f"Record {position}: {problem}")
        self.position = position
        self.problem = problem


class _PartEncoder(NamedTuple):
    part: Part
    version: Version
    codec: Codec
    message: str | None

    def encode(self, record: NewRecord) -> NewRecord:
        data = getattr(record, self.part)
        if data is None or frame_of(record, self.part):  # A tombstone, or encoded already.
            return record
        try:
            encoded = framed(self.version.id, self._payload(data.decode()))
        except UnicodeError:
            raise InvalidData("It is not UTF-8.") from None
        return (
            record._replace(key=encoded) if self.part == "key" else record._replace(value=encoded)
        )

    def _payload(self, text: str) -> bytes:
        try:
            return self.codec.encode(text, self.message)
        except InvalidData as error:
            if isinstance(error, AmbiguousData) or text.lstrip().startswith(("{", "[", '"')):
                raise
            try:  # A string needs no quotes.
                return self.codec.encode(json.dumps(text, ensure_ascii=False), self.message)
            except InvalidData as quoted:
                raise (quoted if isinstance(quoted, AmbiguousData) else error) from None


class Encoder:
    def __init__(self, parts: Sequence[_PartEncoder], run_in_thread: RunInThread) -> None:
        self._parts = parts
        self._run_in_thread = run_in_thread

    @classmethod
    async def open(
        cls, registry: RegistryClient, encoding: Encoding, run_in_thread: RunInThread
    ) -> Self:
        if encoding.subject is None and (encoding.version, encoding.message) != (None, None):
            message = "A version or a message is of the value's subject, so name that too."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        wanted: list[tuple[Part, str | None, int | None, str | None]] = [
            ("value", encoding.subject, encoding.version, encoding.message),
            ("key", encoding.key_subject, None, None),
        ]
        parts = []
        for part, subject, number, message_name in wanted:
            if subject is not None:
                version = await registry.version(subject, LATEST if number is None else number)
                if message_name is not None and version.definition.type != "PROTOBUF":
                    message = f"Only Protobuf has messages, and {subject} is not Protobuf."
                    raise ApiError(ErrorCode.INVALID_REQUEST, message)
                codec = await resolver.codec_of(registry, version, run_in_thread)
                parts.append(_PartEncoder(part, version, codec, message_name))
        return cls(parts, run_in_thread)

    async def encode(self, records: Sequence[NewRecord]) -> list[NewRecord]:
        """Raises `EncodingError` for the first that does not fit."""
        encoded: list[NewRecord] = []
        for start in range(0, len(records), _STEP_RECORDS):
            encoded += await self._run_in_thread(partial(self._encode_step, records, start))
        return encoded

    def _encode_step(self, records: Sequence[NewRecord], start: int) -> list[NewRecord]:
        encoded = []
        for position, record in enumerate(records[start : start + _STEP_RECORDS], start):
            for each in self._parts:
                try:
                    record = each.encode(record)
                except InvalidData as error:
                    schema = f"version {each.version.version} of {each.version.subject}"
                    problem = f"the {each.part} does not fit {schema}. {error}"
                    raise EncodingError(position, problem) from None
            encoded.append(record)
        return encoded
