"""A bad batch is refused whole, and its connection stays."""

import gzip
from dataclasses import replace

import pytest

from tests.server.scenes import MIB, Bystander, has_reply, memory_bytes
from tests.support.batches import batch
from tests.support.client import produce_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, produce
from wirebroker.records.batch import CONTROL, HEADER_BYTES, Codec, assemble_batch, read_header
from wirebroker.records.compression import compress

GOOD = batch(b"first", b"second")
BODY = GOOD[HEADER_BYTES:]


def resealed(body=BODY, **fields):
    """With a true CRC, so that the later checks are reached."""
    return bytes(assemble_batch(replace(read_header(GOOD), **fields), body).data)


@pytest.fixture
def refusal_of(client, bystander):
    def refuse(records):
        result = client.produce(bystander.topic, records)
        assert client.list_offset(bystander.topic).offset == 0
        bystander.assert_is_served()
        return result

    return refuse


def many_partitions(topic, count, records):
    data = [produce.PartitionProduceData(index, records) for index in range(count)]
    return produce.Request(None, -1, 30_000, [produce.TopicProduceData(topic, partition_data=data)])


def test_a_bad_crc_is_a_corrupt_message(refusal_of):
    assert refusal_of(GOOD[:-2] + b"?\0").error_code == ErrorCode.CORRUPT_MESSAGE


LIES = {
    "count too high": (BODY, {"record_count": 3, "last_offset_delta": 2}),
    "count too low": (BODY, {"record_count": 1, "last_offset_delta": 0}),
    "count of billions": (BODY, {"record_count": 2**31 - 1, "last_offset_delta": 2**31 - 2}),
    "last offset delta": (BODY, {"last_offset_delta": 1000}),
    "record too long": (bytes([BODY[0] + 2]) + BODY[1:], {}),
    "record too short": (bytes([BODY[0] - 2]) + BODY[1:], {}),
    "varlong of eleven bytes": (b"\x40\0" + b"\x80" * 10 + bytes(21), {}),
}


@pytest.mark.parametrize("codec", Codec, ids=lambda codec: codec.name)
@pytest.mark.parametrize("lie", LIES)
def test_a_batch_that_lies_about_its_records_is_invalid(lie, codec, refusal_of):
    body, fields = LIES[lie]
    records = resealed(compress(codec, body), attributes=codec, **fields)
    assert refusal_of(records).error_code == ErrorCode.INVALID_RECORD


def test_a_control_batch_from_a_client_is_invalid(refusal_of):
    assert refusal_of(resealed(attributes=CONTROL)).error_code == ErrorCode.INVALID_RECORD


def test_two_batches_for_one_partition_are_invalid(refusal_of):
    assert refusal_of(GOOD + GOOD).error_code == ErrorCode.INVALID_RECORD


def test_a_batch_one_byte_over_the_limit_is_too_large(refusal_of, bystander):
    largest = MIB + 12 - (len(batch(bytes(MIB - 100))) - (MIB - 100))
    result = refusal_of(batch(bytes(largest + 1)))
    assert result.error_code == ErrorCode.MESSAGE_TOO_LARGE
    assert "max.message.bytes is 1048588" in result.error_message
    bystander.assert_is_served(bytes(largest))


@pytest.mark.slow
def test_compression_bombs_are_refused_while_others_are_served(start_broker, connect):
    broker = start_broker()
    bystander, before = connect(broker, Bystander), memory_bytes(broker)
    gigabyte = resealed(compress(Codec.ZSTD, bytes(20 * MIB)) * 50, attributes=Codec.ZSTD)
    senders = [connect(broker) for _ in range(8)]
    topic = senders[0].create_topic()
    for sender in senders:
        sender.send(produce_request(topic, gigabyte), 11)
    bystander.assert_is_served()
    assert not all(map(has_reply, senders))
    for sender in senders:
        result = sender.receive().responses[0].partition_responses[0]
        assert result.error_code == ErrorCode.MESSAGE_TOO_LARGE
        assert "decompresses to more than 104857600 bytes" in result.error_message
    assert bystander.list_offset(topic).offset == 0
    assert memory_bytes(broker, "VmHWM") - before < 500 * MIB


def test_many_small_bombs_in_one_request_do_not_hold_the_loop(client, bystander):
    count = 300
    topic = client.create_topic(partitions=count)
    request = many_partitions(topic, count, resealed(gzip.compress(bytes(250_000)), attributes=1))
    first, *_, last = request.topic_data[0].partition_data
    first.records = last.records = GOOD
    ends = [fetch.FetchPartition(index, partition_max_bytes=MIB) for index in (0, count - 1)]
    topics = [fetch.FetchTopic(topic, partitions=ends)]
    bystander.send(fetch.Request(max_wait_ms=600_000, min_bytes=1, topics=topics), 12)
    client.send(request, 11)
    half_way = bystander.receive().responses[0].partitions
    assert [each.high_watermark for each in half_way] == [2, 0]
    codes = [each.error_code for each in client.receive().responses[0].partition_responses]
    assert codes == [0, *[ErrorCode.INVALID_RECORD] * (count - 2), 0]


def test_a_batch_of_tiny_snappy_blocks_is_invalid(refusal_of):
    blocks = compress(Codec.SNAPPY, BODY) + b"\0\0\0\1\0" * 200_000
    result = refusal_of(resealed(blocks, attributes=Codec.SNAPPY))
    assert result.error_code == ErrorCode.INVALID_RECORD
    assert "tiny blocks" in result.error_message


def test_one_reply_lists_a_bounded_number_of_bad_records(client):
    topic = client.create_topic(partitions=4, configs={"cleanup.policy": "compact"})
    response = client.call(many_partitions(topic, 4, batch(*[b""] * 6000)), 11)
    results = response.responses[0].partition_responses
    assert [len(each.record_errors) for each in results] == [6000, 4000, 1, 1]
