"""Confluent's wire format as Spark expressions: a zero byte, a schema id, then the payload."""

from collections.abc import Sequence
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F

from wirebroker.schema_registry.serde.framing import MAGIC_ID, framed

HEADER_BYTES = len(framed(0, b""))


class Branch(NamedTuple):
    """How to read the records of one schema id."""

    id: int
    value: Column | None  # Null for a record that it cannot read.
    problem: str  # Why that would be.
    is_null_valid: Column | None = None


def after(data: Column, size: int) -> Column:
    return F.substring(data, size + 1, 2**31 - 1)


def starts_with(data: Column, prefix: bytes) -> Column:
    return F.substring(data, 1, len(prefix)) == F.lit(prefix)


def with_header(id: int, payload: Column, indexes: bytes = b"") -> Column:
    return F.concat(F.lit(framed(id, indexes)), payload)


def by_schema_id(data: Column, subject: str, branches: Sequence[Branch], *, fail: bool) -> Column:
    chosen = F.when(data.isNull(), None)
    for id, value, problem, is_null_valid in branches:
        error = F.raise_error(f"Cannot read a record with schema id {id} of {subject!r}: {problem}")
        if is_null_valid is not None:
            error = F.when(is_null_valid, None).otherwise(error)
        value = F.lit(None) if value is None else value
        read = F.coalesce(value, error) if fail else value
        chosen = chosen.when(starts_with(data, framed(id, b"")), read)
    return chosen.otherwise(F.raise_error(_why_unknown(data, subject))) if fail else chosen


def _why_unknown(data: Column, subject: str) -> Column:
    has_id = starts_with(data, MAGIC_ID) & (F.length(data) >= HEADER_BYTES)
    unknown = F.concat(
        F.lit("A record has schema id "),
        F.conv(F.hex(F.substring(data, 2, HEADER_BYTES - 1)), 16, 10),
        F.lit(f", which subject {subject!r} did not have when the query was built. "),
        F.lit("If that is a new version, restart the job."),
    )
    unframed = F.concat(
        F.lit(f"A record for {subject!r} does not begin with a zero byte and a schema id, but 0x"),
        F.hex(F.substring(data, 1, HEADER_BYTES)),
    )
    return F.when(has_id, unknown).otherwise(unframed)
