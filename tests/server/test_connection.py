"""The order of replies on one connection, and when they leave."""

import socket
import struct

from tests.server.scenes import MIB, frame_of, has_reply
from tests.support.batches import batch, values_in
from tests.support.client import fetch_request, produce_request
from wirebroker.protocol.messages import api_versions, fetch, metadata


def long_poll(topic, offset=0):
    return fetch_request(topic, offset, max_wait_ms=600_000, min_bytes=1)


def values_of(response):
    return values_in(response.responses[0].partitions[0].records)


def test_replies_stay_in_order_whatever_their_size_or_path(client):
    topic = client.create_topic()
    values = [bytes([n]) * (300_000 if n % 5 == 0 else 10) for n in range(30)]
    for offset, value in enumerate(values):
        client.send(produce_request(topic, batch(value, codec=1), acks=offset % 2), 11)
        client.send(fetch_request(topic, offset), 12)
        client.send(metadata.Request([]))
    for offset, value in enumerate(values):
        if offset % 2:
            assert client.receive().responses[0].partition_responses[0].base_offset == offset
        assert values_of(client.receive()) == {offset: value}
        assert client.receive().brokers


def test_a_reply_never_sits_behind_a_long_poll(client):
    topic = client.create_topic()
    together = frame_of(produce_request(topic, batch(b"x")), 11) + frame_of(long_poll(topic, 1), 12)
    client.socket.sendall(together)
    assert client.socket.recv(4096)


def test_a_waiting_fetch_returns_when_another_api_queues_behind_it(client, bystander):
    client.send(long_poll(client.create_topic()), 12)
    bystander.assert_is_served()
    assert not has_reply(client)
    client.send(api_versions.Request(), 0)
    assert values_of(client.receive()) == {}
    assert client.receive().api_keys


def test_a_waiting_fetch_waits_on_when_a_fetch_queues_behind_it(client, bystander):
    topic = client.create_topic()
    client.send(long_poll(topic), 12)
    client.send(long_poll(topic), 12)
    bystander.assert_is_served()
    bystander.produce(topic, batch(b"awaited"))
    assert values_of(client.receive()) == values_of(client.receive()) == {0: b"awaited"}


def test_a_waiting_fetch_waits_on_when_yielding_is_off(start_broker, connect):
    broker = start_broker({"fetch.yield.to.queued.requests": False})
    client, producer = connect(broker), connect(broker)
    topic = client.create_topic()
    client.send(long_poll(topic), 12)
    client.send(api_versions.Request(), 0)
    producer.create_topic()
    assert not has_reply(client)
    producer.produce(topic, batch(b"awaited"))
    assert values_of(client.receive()) == {0: b"awaited"}
    assert client.receive().api_keys


def test_a_waiting_fetch_too_large_for_the_socket_arrives_whole(client, bystander):
    topic = client.create_topic(partitions=20)
    request = long_poll(topic)
    request.topics[0].partitions = [
        fetch.FetchPartition(index, partition_max_bytes=MIB) for index in range(20)
    ]
    request.min_bytes = 20 * 900_000
    client.send(request, 12)
    bystander.assert_is_served()
    for index in range(20):
        assert bystander.produce(topic, batch(bytes([index]) * 900_000), index).error_code == 0
    read = [values_in(each.records) for each in client.receive().responses[0].partitions]
    assert read == [{0: bytes([index]) * 900_000} for index in range(20)]
    assert client.call(api_versions.Request(), 0).api_keys


def test_a_consumer_that_vanishes_while_it_waits_does_not_harm_the_producer(client, bystander):
    client.send(long_poll(bystander.topic), 12)
    bystander.list_offset(bystander.topic)
    client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    client.close()
    bystander.assert_is_served()


def test_all_that_was_sent_before_a_close_is_appended(client, bystander):
    frame = frame_of(produce_request(bystander.topic, batch(b"x" * 100), acks=0), 11)
    client.socket.sendall(frame * 2000)
    client.socket.shutdown(socket.SHUT_WR)
    assert client.is_closed_by_broker()
    assert bystander.list_offset(bystander.topic).offset == 2000


def test_a_queue_of_costly_requests_takes_turns_with_other_clients(client, bystander):
    costly = batch(bytes(250_000), codec=4)
    frame = frame_of(produce_request(bystander.topic, costly, acks=0), 11)
    count = 60_000 // len(frame)  # They all come in one read.
    bystander.send(long_poll(bystander.topic), 12)
    client.socket.sendall(frame * count)
    assert 0 < bystander.receive().responses[0].partitions[0].high_watermark < count
