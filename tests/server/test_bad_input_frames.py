"""Bytes that are no request cost their sender its connection, and cost nobody else anything."""

import socket

import pytest

from tests.server.scenes import MIB, Bystander, await_logged, frame_of, framed, request_header
from tests.support.batches import batch
from tests.support.client import produce_request
from wirebroker.api.request_context import MAX_REQUEST_ELEMENTS
from wirebroker.protocol import frames
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import api_versions, create_partitions, create_topics, metadata

METADATA = metadata.Request.KEY
NO_FRAME = {
    "negative": (b"\xff\xff\xff\xff", "its length is -1"),
    "zero": (bytes(4), "its length is 0"),
    "too large": ((100 * MIB + 1).to_bytes(4), "socket.request.max.bytes allows 1 to 104857600"),
    "HTTP": (b"GET / HTTP/1.1\r\n\r\n", "it is HTTP"),
    "TLS": (b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03", "it is a TLS handshake"),
}


@pytest.mark.parametrize("kind", NO_FRAME)
def test_a_bad_frame_length_closes_without_a_reply(kind, client, bystander):
    client.socket.sendall(NO_FRAME[kind][0])
    assert client.is_closed_by_broker()
    bystander.assert_is_served()


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(b"\0\3\0", id="half a header"),
        pytest.param(request_header(METADATA, 1)[:-2] + b"\0\x09abc", id="half a client id"),
        pytest.param(request_header(METADATA, 1), id="no body"),
        pytest.param(request_header(999, 0), id="unknown key"),
        pytest.param(request_header(10_000, 0) + bytes(14), id="key for brokers only"),
        pytest.param(request_header(METADATA, 99) + bytes(9), id="version too new"),
        pytest.param(request_header(0, 2) + bytes(10), id="version too old"),
    ],
)
def test_a_truncated_or_unknown_request_closes(body, client, bystander):
    client.socket.sendall(framed(body))
    assert client.is_closed_by_broker()
    bystander.assert_is_served()


def test_too_new_an_api_versions_gets_error_35_in_the_v0_layout(client, bystander):
    client.socket.sendall(framed(request_header(api_versions.Request.KEY, 99) + b"future"))
    reply = client.socket.recv(4096)
    _, response = frames.read_response(api_versions.Response, 0, reply[4:])
    assert response.error_code == 35
    assert api_versions.Request.KEY in [each.api_key for each in response.api_keys]
    assert client.call(api_versions.Request(), 0).error_code == 0
    bystander.assert_is_served()


@pytest.mark.parametrize(
    ("version", "body"),
    [
        pytest.param(1, b"\x7f\xff\xff\xff", id="count"),
        pytest.param(1, b"\0\0\0\1\x7f\xffab", id="string size"),
        pytest.param(9, b"\0\xff\xff\xff\xff\x07", id="compact count"),
        pytest.param(9, b"\0" + b"\x80" * 5 + bytes(9), id="varint of six bytes"),
        pytest.param(9, b"\xff\xff\xff\x7f", id="tag count"),
        pytest.param(9, b"\1\0\xff\xff\xff\x7f", id="tag size"),
        pytest.param(
            1,
            (MAX_REQUEST_ELEMENTS + 1).to_bytes(4) + bytes(2 * MAX_REQUEST_ELEMENTS + 2),
            id="more elements than allowed",
        ),
    ],
)
def test_a_huge_count_size_or_varint_closes(version, body, client, bystander):
    client.socket.sendall(framed(request_header(METADATA, version) + body))
    assert client.is_closed_by_broker()
    bystander.assert_is_served()


def test_a_produce_cut_off_by_a_disconnection_appends_nothing(client, bystander):
    client.socket.sendall(frame_of(produce_request(bystander.topic, batch(b"half")), 11)[:-1])
    client.socket.shutdown(socket.SHUT_WR)
    assert client.is_closed_by_broker()
    assert bystander.list_offset(bystander.topic).offset == 0


def test_requests_before_a_bad_one_are_answered(client):
    client.send(api_versions.Request(), 0)
    client.socket.sendall(bytes(4))
    assert client.receive().error_code == 0
    assert client.is_closed_by_broker()


def test_the_log_names_each_cause_and_cannot_be_flooded(start_broker, connect):
    broker = start_broker()
    for data, _ in list(NO_FRAME.values()) * 20:
        sender = connect(broker)
        sender.socket.sendall(data)
        assert sender.is_closed_by_broker()
    for _, cause in NO_FRAME.values():
        await_logged(broker, cause)
    assert broker.output().count("a bad request") == 10
    assert "more like this are left out" in broker.output()
    connect(broker, Bystander).assert_is_served()


@pytest.mark.parametrize("name", ["../x", "a/b", "", ".", "..", "x" * 250, "a\0b", "é", "a\n"])
def test_a_topic_name_that_could_be_a_path_is_refused(name, broker, client, bystander):
    wanted = create_topics.CreatableTopic(name, 1, 1)
    created = client.call(create_topics.Request([wanted])).topics[0]
    described = client.call(metadata.Request([metadata.MetadataRequestTopic(name=name)])).topics[0]
    assert created.error_code == described.error_code == ErrorCode.INVALID_TOPIC_EXCEPTION
    assert client.produce(name, batch(b"x")).error_code == ErrorCode.UNKNOWN_TOPIC_OR_PARTITION
    assert not (broker.log_dir / f"{name}-0").exists()
    bystander.assert_is_served()


@pytest.mark.parametrize("count", [10_002, 2**31 - 1])
def test_billions_of_partitions_are_refused_before_any_is_built(count, client, bystander):
    wanted = create_topics.CreatableTopic("billions", count, 1)
    grown = create_partitions.CreatePartitionsTopic(bystander.topic, count, None)
    for result in (
        client.call(create_topics.Request([wanted])).topics[0],
        client.call(create_partitions.Request([grown])).results[0],
    ):
        assert result.error_code == ErrorCode.POLICY_VIOLATION
        assert "one request may add 10000" in result.error_message
    topics = {each.name: each for each in client.call(metadata.Request(None)).topics}
    assert "billions" not in topics
    assert len(topics[bystander.topic].partitions) == 1
    bystander.assert_is_served()


def test_topics_without_partitions_count_towards_the_limit_of_a_request(client):
    wanted = [create_topics.CreatableTopic(f"empty-{n}", 0, 1) for n in range(10_001)]
    codes = {each.error_code for each in client.call(create_topics.Request(wanted)).topics}
    assert codes == {ErrorCode.POLICY_VIOLATION}
