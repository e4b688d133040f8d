"""Registry-framed Avro, through Spark's `from_avro` and `to_avro`."""

import json
from collections.abc import Mapping
from typing import Any

from pyspark.sql import Column
from pyspark.sql.avro.functions import from_avro, to_avro

from wirebroker.spark.avro_schema import inlined
from wirebroker.spark.framing import HEADER_BYTES, Branch, after, with_header
from wirebroker.spark.subject import Registered

_IS_READ = {"name": "is_read", "type": "boolean", "default": True}


def branch(
    data: Column, writer: Registered, reader: Registered, options: Mapping[str, str]
) -> Branch:
    written, wanted, payload = _document(writer), _document(reader), after(data, HEADER_BYTES)
    reasons = [] if writer.id == reader.id else reader.schema.incompatibilities(writer.schema)
    problem = "its payload does not match that schema."
    if reasons:
        problem = f"version {reader.version} cannot read version {writer.version}. {reasons[0]}"
    if written == "bytes":  # Confluent's serializers write it without a length.
        as_wanted = {"bytes": payload, "string": payload.cast("string")}
        return Branch(writer.id, as_wanted.get(str(wanted)), problem)
    # For a bad payload Spark gives a struct of nulls, which may be a valid record too. A record
    # around the schema has the same encoding, and a field with a default tells the two apart.
    settings = {**options, "mode": "PERMISSIVE", "avroSchema": _wrapped(wanted, _IS_READ)}
    read = from_avro(payload, _wrapped(written), settings)
    return Branch(writer.id, read["value"], problem, read["is_read"])


def encode(value: Column, writer: Registered) -> Column:
    document = _document(writer)
    payload = value.cast("binary") if document == "bytes" else to_avro(value, json.dumps(document))
    return with_header(writer.id, payload)


def _document(registered: Registered) -> Any:
    return inlined(registered.schema.text, (each.definition.text for each in registered.references))


def _wrapped(type: Any, *more: Any) -> str:
    fields = [{"name": "value", "type": type}, *more]
    return json.dumps({"type": "record", "name": "WirebrokerPayload", "fields": fields})
