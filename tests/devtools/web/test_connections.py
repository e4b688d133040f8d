"""Clients that give up, and a broker that runs out of file descriptors."""

import json
import resource
import socket
import time
from contextlib import ExitStack, closing, suppress
from http.client import HTTPException, HTTPResponse

import h2.connection
import h2.events
import pytest

from compat_tests.harness.waiting import assert_becomes
from tests.server.scenes import await_logged, descriptors
from wirebroker.devtools.web.server import MAX_CONNECTIONS

GROUP_WAIT = json.dumps({"group": "nobody", "timeout_s": 120})
RECORDS_WAIT = "/api/topics/absent/records?count=1&timeout_s=120"


def framed(method, path, body=""):
    head = f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
    return f"{head}\r\n\r\n{body}".encode()


def connect(site, data=b""):
    connection = socket.create_connection(("127.0.0.1", site.http_port), timeout=30)
    connection.sendall(data)
    return connection


def reply_on(connection):
    with closing(HTTPResponse(connection)) as response:
        response.begin()
        return response.status, response.read().decode()


def is_serving(site):
    with suppress(OSError, HTTPException):
        return site.request("GET", "/api/cluster").status == 200
    return False


@pytest.mark.parametrize(
    "wait",
    [
        framed("GET", RECORDS_WAIT),
        framed("POST", "/api/groups/wait", GROUP_WAIT),
        framed("GET", RECORDS_WAIT) * 2,
    ],
    ids=["records", "group", "pipelined"],
)
def test_abandoned_waits_give_their_connections_back(start_site, wait):
    site = start_site()
    before = descriptors(site)
    with ExitStack() as held:
        for _ in range(MAX_CONNECTIONS):
            held.enter_context(connect(site, wait))
        assert not is_serving(site)
    assert_becomes(lambda: descriptors(site), before)
    assert_becomes(lambda: is_serving(site), True)


def test_an_abandoned_read_does_not_wait_for_a_leader(start_site):
    site = start_site(brokers=2)
    topic = site.topic(partitions=2, replication_factor=1)
    site.post("brokers/2/stop")
    with connect(site, framed("GET", f"/api/topics/{topic}/records?count=1")) as connection:
        connection.shutdown(socket.SHUT_WR)
        assert reply_on(connection)[0] == 408  # And not the 503 of a client that has given up.


def test_a_client_that_closes_only_its_sending_side_is_answered(site):
    path = f"/api/topics/{site.topic()}/records"

    def ask(*request):
        with connect(site, framed(*request)) as connection:
            connection.shutdown(socket.SHUT_WR)
            return reply_on(connection)

    assert ask("POST", path, json.dumps({"records": [{"value": "a"}]}))[0] == 200
    assert ask("GET", f"{path}?count=1")[0] == 200
    status, text = ask("GET", f"{path}?count=2&timeout_s=120")
    assert (status, "The client has closed its connection" in text) == (504, True)


def test_an_http_2_connection_outlives_a_cancelled_wait(site):
    client = h2.connection.H2Connection()
    client.initiate_connection()
    common = [(":method", "GET"), (":scheme", "http"), (":authority", "localhost")]
    with connect(site) as connection:
        client.send_headers(1, [*common, (":path", RECORDS_WAIT)], end_stream=True)
        connection.sendall(client.data_to_send())
        client.reset_stream(1)
        client.send_headers(3, [*common, (":path", "/api/cluster")], end_stream=True)
        connection.sendall(client.data_to_send())
        replies = []
        while not replies:
            data = connection.recv(65536)
            assert data
            events = client.receive_data(data)
            replies = [each for each in events if isinstance(each, h2.events.ResponseReceived)]
    assert (replies[0].stream_id, dict(replies[0].headers)[b":status"]) == (3, b"200")


def http_2(site, method, path, body=b""):
    """Both bodies can be larger than a flow-control window."""
    client = h2.connection.H2Connection()
    client.initiate_connection()
    head = {":method": method, ":scheme": "http", ":authority": "localhost", ":path": path}
    client.send_headers(1, head.items(), end_stream=not body)
    received = b""
    with connect(site) as connection:
        while True:
            while body and (size := min(len(body), 16384, client.local_flow_control_window(1))):
                client.send_data(1, body[:size], end_stream=size == len(body))
                body = body[size:]
            connection.sendall(client.data_to_send())
            data = connection.recv(65536)
            assert data
            for event in client.receive_data(data):
                if isinstance(event, h2.events.DataReceived):
                    received += event.data
                    client.acknowledge_received_data(event.flow_controlled_length, 1)
                elif isinstance(event, h2.events.StreamEnded):
                    return json.loads(received)


def test_large_bodies_pass_both_ways_over_http_2(site):
    path, value = f"/api/topics/{site.topic()}/records", "x" * 500_000
    body = json.dumps({"records": [{"value": value}]}).encode()
    assert [each["offset"] for each in http_2(site, "POST", path, body)] == [0]
    assert [each["value"] for each in http_2(site, "GET", path)] == [value]


def test_a_client_that_expects_100_continue_is_told_to_send_its_body(site):
    head, _, body = framed("POST", "/api/topics", '{"name": "awaited"}').partition(b"\r\n\r\n")
    with connect(site, head + b"\r\nExpect: 100-continue\r\n\r\n") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        connection.sendall(body)
        assert reply_on(connection)[0] == 200


@pytest.mark.parametrize(("chunks", "status"), [(b"2\r\n{}\r\n0\r\n\r\n", 204), (b"zz\r\n", 400)])
def test_a_chunked_body_is_read_unless_it_is_malformed(site, chunks, status):
    head = f"POST /api/topics/{site.topic()}/roll HTTP/1.1\r\nHost: localhost\r\n".encode()
    with connect(site, head + b"Transfer-Encoding: chunked\r\n\r\n" + chunks) as connection:
        assert reply_on(connection)[0] == status


def test_an_upgrade_is_declined_and_a_head_request_gets_no_body(site):
    upgrade = b"\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n"  # As Java's HttpClient sends.
    requests = framed("HEAD", "/ready").replace(b"\r\n\r\n", upgrade) + framed("GET", "/ready")
    with connect(site, requests) as connection:
        connection.shutdown(socket.SHUT_WR)
        with connection.makefile("rb") as replies:
            text = replies.read()
    assert (text.count(b"HTTP/1.1 200"), text.count(b"ready\n")) == (2, 1)


def test_each_listener_logs_one_line_when_descriptors_run_out_and_then_serves(start_site):
    site = start_site()
    topic = site.topic()
    producer = site.producer(compression_type="zstd")
    producer.produce(topic, b"too short to be compressed")
    producer.flush()
    with ExitStack() as held:
        kept = held.enter_context(connect(site, framed("GET", "/ready")))
        assert reply_on(kept)[0] == 200
        limits = resource.prlimit(site.pid, resource.RLIMIT_NOFILE)
        resource.prlimit(site.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        late = held.enter_context(connect(site, framed("GET", "/ready")))
        held.enter_context(socket.create_connection((site.host, site.port)))
        await_logged(site, "Cannot accept HTTP connections")
        await_logged(site, "Cannot accept PLAINTEXT connections")
        kept.sendall(framed("GET", "/"))
        status, text = reply_on(kept)
        assert (status, "out of file descriptors" in text) == (503, True)
        producer.produce(topic, b"x" * 1000)  # The broker has yet to load the codec.
        await_logged(site, "Closing the connection")
        time.sleep(0.3)  # Each listener tries again several times.
        resource.prlimit(site.pid, resource.RLIMIT_NOFILE, limits)
        assert reply_on(late) == (200, "ready\n")
    assert producer.flush(30) == 0
    assert len(site.get(f"topics/{topic}/records")) == 2
    assert site.output().count("Cannot accept") == 2
    assert "Too many open files; close connections, or raise `ulimit -n`" in site.output()
    assert "Traceback" not in site.output()
