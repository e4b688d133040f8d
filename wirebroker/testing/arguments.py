"""Converts the Python values that `Cluster` takes to the plainer ones of the operations."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

from wirebroker.client.models import NewRecord
from wirebroker.config.text_file import read_text
from wirebroker.config.values import SettingError
from wirebroker.devtools.seed.record_format import RecordFormatError, encode_json, parse_record
from wirebroker.testing.errors import ClusterError

Headers = Mapping[str, object] | Iterable[tuple[str, object]]
Where = str | int | datetime | timedelta  # A timedelta is that long ago.


def as_position(where: Where) -> str:
    if isinstance(where, datetime):  # Without a zone it is local time, as everywhere in Python.
        return where.astimezone().isoformat()
    if isinstance(where, timedelta):
        return f"{where // timedelta(milliseconds=1)}ms"
    return str(where)


def as_records(
    values: Iterable[object], keys: Iterable[object] | None, headers: object, partition: int | None
) -> list[NewRecord]:
    listed = _as_list("values", values)
    all_keys = [None] * len(listed) if keys is None else _as_list("keys", keys)
    all_headers = [headers] * len(listed)
    if isinstance(headers, Iterable) and not isinstance(headers, Mapping):
        given = _as_list("headers", headers)
        all_headers = [given] * len(listed) if all(map(_is_pair, given)) else given
    for name, each in ("keys", all_keys), ("headers", all_headers):
        if len(each) != len(listed):
            raise ClusterError(f"produce_many has {len(listed)} values, but {len(each)} {name}.")
    return [
        as_record(value=value, key=key, headers=own, partition=partition)
        for value, key, own in zip(listed, all_keys, all_headers, strict=True)
    ]


def _as_list(name: str, given: Iterable[object]) -> list[object]:
    if isinstance(given, str | bytes | Mapping):
        raise ClusterError(f"produce_many takes a list of {name}, not a {type(given).__name__}.")
    return list(given)


def _is_pair(item: object) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def as_names(topics: Iterable[str] | None) -> list[str] | None:
    if topics is None:
        return None
    names = [topics] if isinstance(topics, str) or not isinstance(topics, Iterable) else [*topics]
    if not all(isinstance(name, str) for name in names):
        raise ClusterError(f"wait_for_group takes the names of topics, not {topics!r}.")
    return names


def as_record(**fields: object) -> NewRecord:
    try:
        return parse_record(fields, encode_json)
    except RecordFormatError as error:
        raise ClusterError(f"{error}.") from None


def as_schema(schema: object) -> str:
    if isinstance(schema, os.PathLike):
        try:
            return read_text(schema, or_latin1=False)
        except SettingError as error:
            raise ClusterError(str(error)) from None
    return schema if isinstance(schema, str) else json.dumps(schema)
