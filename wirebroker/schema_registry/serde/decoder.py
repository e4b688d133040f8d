"""Decodes records for the console, search, the HTTP API, `consume` and `Cluster.read`."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from wirebroker.client.models import Decoded, Record, RecordWithSchema
from wirebroker.host.machine import RunInThread
from wirebroker.schema_registry.client import resolver
from wirebroker.schema_registry.client.client import Refusal, RegistryClient
from wirebroker.schema_registry.formats.codec import Budget, Codec, InvalidData
from wirebroker.schema_registry.serde.framing import PARTS, Frame, SchemaId, frame_of, topic_subject

# One step's work, between which the caller can stop.
_STEP_RECORDS, _STEP_LOOKUPS, _STEP_VALUES = 500, 10, 100_000
_MAX_CACHED = 1000
_BYTES_PER_VALUE = 8


class _WriterSchema(NamedTuple):
    origin: Decoded  # Without a value. It has an error if there is no codec.
    codec: Codec | None


_Work = tuple[Record, list[tuple[Frame, _WriterSchema] | None]]


class Decoder:
    """It remembers what each id stood for, so it is for one command or one operation."""

    def __init__(self, registry: RegistryClient, run_in_thread: RunInThread) -> None:
        self._registry = registry
        self._run_in_thread = run_in_thread
        self._schemas: dict[tuple[SchemaId, str], _WriterSchema] = {}

    async def decode_some(self, records: Sequence[Record], start: int = 0) -> list[Record]:
        """One or more from `start` on. A record that carries no schema id stays as it is."""
        if len(self._schemas) > _MAX_CACHED:
            self._schemas.clear()
        known = len(self._schemas)
        work: list[_Work] = []
        for record in records[start : start + _STEP_RECORDS]:
            work.append((record, []))
            for part in PARTS:
                frame, subject = frame_of(record, part), topic_subject(record.topic, part)
                work[-1][1].append(frame and (frame, await self._schema(frame.id, subject)))
            if len(self._schemas) - known >= _STEP_LOOKUPS:
                break
        if not any(any(parts) for _, parts in work):
            return [record for record, _ in work]
        return await self._run_in_thread(partial(_decode_step, work))

    async def _schema(self, id: SchemaId, subject: str) -> _WriterSchema:
        if (id, subject) not in self._schemas:
            self._schemas[id, subject] = await self._look_up(id, subject)
        return self._schemas[id, subject]

    async def _look_up(self, id: SchemaId, subject: str) -> _WriterSchema:
        origin = Decoded(None, schema_id=id if isinstance(id, int) else None)
        try:
            found = await resolver.find(self._registry, id, subject)
            place = found.subject or None, found.version or None, found.id
            origin = Decoded(None, *place, found.definition.type)
            codec = await resolver.codec_of(self._registry, found, self._run_in_thread)
        except Refusal as refusal:
            is_unknown = refusal.is_not_found and origin.schema_type is None
            error = f"The registry has no schema {id}." if is_unknown else refusal.message
            return _WriterSchema(origin._replace(error=error), None)
        return _WriterSchema(origin, codec)


def _decode_step(work: Sequence[_Work]) -> list[Record]:
    records: list[Record] = []
    total = 0
    for record, (framed_value, framed_key) in work:
        value, of_value = _decode(*framed_value) if framed_value else (None, 0)
        key, of_key = _decode(*framed_key) if framed_key else (None, 0)
        size = _BYTES_PER_VALUE * (of_value + of_key)
        records.append(RecordWithSchema.of(record, value, key, size) if value or key else record)
        if (total := total + of_value + of_key) > _STEP_VALUES:
            break
    return records


def _decode(frame: Frame, schema: _WriterSchema) -> tuple[Decoded, int]:
    """Also returns how many values it has read."""
    decoded, budget = schema.origin, Budget(len(frame.payload))
    try:
        if schema.codec:
            decoded = Decoded(schema.codec.decode(frame.payload, budget), *decoded[1:])
    except InvalidData as error:
        decoded = decoded._replace(error=f"Schema {decoded.schema_id} cannot read it. {error}")
    return decoded, budget.spent
