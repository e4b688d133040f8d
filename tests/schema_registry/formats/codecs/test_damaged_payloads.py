"""A damaged payload gives JSON or a reason."""

import json
import random

from fastavro.utils import generate_many

from tests.schema_registry.formats.codecs.samples import (
    EVERYTHING,
    avro_codec,
    by_fastavro,
    decode,
)
from wirebroker.schema_registry.formats.codec import InvalidData


def test_damaged_payloads_give_json_or_a_reason(shop):
    noise, codec = random.Random(1), avro_codec(EVERYTHING)
    order = {"id": 5, "by_sku": {"a": {}}, "at": "2030-01-01T00:00:00Z", "parent": {"id": 1}}
    order["extra"] = {"@type": "x/shop.Order.Line", "sku": "é"}
    random.seed(2)
    outcomes = set()
    for each, whole in (
        (shop, shop.encode(json.dumps(order), None)),
        (codec, by_fastavro(EVERYTHING, next(generate_many(EVERYTHING, 1)))),
    ):
        for _ in range(500):
            damaged = bytearray(whole)
            damaged[noise.randrange(len(whole))] = noise.randrange(256)
            try:
                json.dumps(decode(each, damaged), allow_nan=False)
                outcomes.add((each, "json"))
            except InvalidData:
                outcomes.add((each, "reason"))
    assert len(outcomes) == 4
