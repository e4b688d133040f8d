"""Finds the fields in which two normalised replies differ."""

from collections import Counter
from typing import NamedTuple

from tests.differential.hash_order import unordered_lists
from wirebroker.protocol.schema import Struct

ABSENT = "<absent>"


class Difference(NamedTuple):
    field: str  # Such as `Fetch.responses.partitions.high_watermark`.
    place: str  # The same, with the index or key of each entry on the way.
    kafka: object
    ours: object
    kafka_entry: Struct | None  # What holds the field in Kafka's reply.
    request: Struct


def differences(request, kafka_reply, our_reply):
    unordered = unordered_lists(request)

    def compare(kafka, ours, field, place, kafka_entry):
        if isinstance(kafka, Struct) and isinstance(ours, Struct):
            for name in (each.name for each in kafka.FIELDS):
                pair = getattr(kafka, name), getattr(ours, name)
                yield from compare(*pair, f"{field}.{name}", f"{place}.{name}", kafka)
        elif isinstance(kafka, list) and isinstance(ours, list):
            kafkas, our = _by_key(kafka, unordered.get(field)), _by_key(ours, unordered.get(field))
            for key in kafkas | our:
                pair = kafkas.get(key, ABSENT), our.get(key, ABSENT)
                yield from compare(*pair, field, f"{place}[{key}]", kafka_entry)
        elif kafka != ours:
            yield Difference(field, place, kafka, ours, kafka_entry, request)

    return list(compare(kafka_reply, our_reply, request.NAME, request.NAME, None))


def _by_key(entries, key_fields):
    if key_fields is None:
        return dict(enumerate(entries))
    keyed, seen = {}, Counter()
    for entry in entries:
        key = ", ".join(repr(getattr(entry, name)) for name in key_fields)
        keyed[key + " again" * seen[key]] = entry
        seen[key] += 1
    return keyed


def error_codes(value):
    """Every error code in a reply, zeros included."""
    if isinstance(value, list):
        for element in value:
            yield from error_codes(element)
    elif isinstance(value, Struct):
        for field in value.FIELDS:
            if field.name.endswith("error_code"):
                yield getattr(value, field.name)
            elif field.array:
                yield from error_codes(getattr(value, field.name))
