"""Topic settings that change what a produce does, also when they are altered while it runs."""

import json

import pytest

from compat_tests.harness.waiting import settled
from tests.support.batches import batch, batches_in, values_in
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import incremental_alter_configs as alter

CODECS = {"uncompressed": 0, "gzip": 1, "snappy": 2, "lz4": 3, "zstd": 4}
TEXT = json.dumps([{"n": n, "square": n * n} for n in range(2000)]).encode()


def set_topic(client, topic, name, value):
    resource = alter.AlterConfigsResource(2, topic, [alter.AlterableConfig(name, 0, str(value))])
    assert client.call(alter.Request([resource])).responses[0].error_code == 0


@pytest.mark.parametrize("target", CODECS)
def test_compression_type_stores_every_codec_as_the_topics(client, target):
    topic = client.create_topic(configs={"compression.type": target})
    large = TEXT * 10  # Past what is packed between two requests, so it goes to a thread.
    for sequence, codec in enumerate(CODECS.values()):
        sent = batch(TEXT, large, codec=codec, producer=(9, 0), sequence=2 * sequence)
        assert client.produce(topic, sent).base_offset == 2 * sequence
    assert client.produce(topic, sent).base_offset == 8  # Repacked, it is still known as a retry.

    stored = client.fetch(topic).records
    assert [each.compression_type for each in batches_in(stored)] == [CODECS[target]] * 5
    assert values_in(stored) == dict(enumerate([TEXT, large] * 5))


@pytest.mark.parametrize(
    ("codec", "low", "high"), [("gzip", 1, 9), ("lz4", 1, 12), ("zstd", -5, 15)]
)
def test_a_higher_compression_level_stores_less(client, codec, low, high):
    topic = client.create_topic(configs={"compression.type": codec})
    for level in (high, low):
        set_topic(client, topic, f"compression.{codec}.level", level)
        client.produce(topic, batch(TEXT))
    both, second = (len(client.fetch(topic, offset).records) for offset in (0, 1))
    assert both - second < second


def test_a_batch_that_outgrows_the_limit_when_repacked_is_refused(client):
    topic = client.create_topic(
        configs={"compression.type": "uncompressed", "max.message.bytes": 999}
    )
    assert (
        client.produce(topic, batch(bytes(5000), codec=1)).error_code == ErrorCode.MESSAGE_TOO_LARGE
    )
    assert client.list_offset(topic).offset == 0


@pytest.mark.parametrize(
    ("name", "value", "code"),
    [
        ("max.message.bytes", 100, ErrorCode.MESSAGE_TOO_LARGE),
        ("max.decompressed.message.bytes", 100, ErrorCode.INVALID_RECORD),
        ("message.timestamp.before.max.ms", 1000, ErrorCode.INVALID_TIMESTAMP),
        ("cleanup.policy", "compact", ErrorCode.INVALID_RECORD),
    ],
)
def test_a_limit_applies_as_soon_as_it_is_set(client, name, value, code):
    topic, sent = client.create_topic(), batch(TEXT, timestamps=[5000], codec=1)
    assert client.produce(topic, sent).error_code == ErrorCode.NONE
    set_topic(client, topic, name, value)
    assert client.produce(topic, sent).error_code == code


def test_retention_applies_as_soon_as_it_is_set(start_broker):
    with Client(start_broker({"log.retention.check.interval.ms": 20})) as client:
        topic = client.create_topic()
        client.produce(topic, batch(b"a"))
        assert client.list_offset(topic, -2).offset == 0
        set_topic(client, topic, "retention.ms", 1)
        settled(lambda: client.list_offset(topic, -2).offset == 1)
