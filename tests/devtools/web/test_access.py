"""Who is let in, and what a start says."""

import os
import re
import socket
import subprocess
import sys
from argparse import Namespace
from base64 import b64encode
from contextlib import ExitStack, closing, suppress
from http.client import HTTPConnection

import pytest
import trio

from tests.devtools.web.site import request
from wirebroker.cli import http
from wirebroker.config.per_broker import settings_of_brokers
from wirebroker.devtools.control.controls import open_controls
from wirebroker.devtools.web.server import MAX_CONNECTIONS

ACLS = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}
SASL = {
    "listener.security.protocol.map": "PLAINTEXT:SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8080"}, 200),
        ({"Host": "LOCALHOST"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.example"}, 403),
        ({"Host": "127.0.0.1.example:80"}, 403),
        ({"Host": "localhost:1", "Origin": "http://localhost:1"}, 200),
        ({"Host": "localhost:1", "Origin": "http://localhost:2"}, 403),
        ({"Origin": "https://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_only_loopback_names_and_its_own_pages_are_served(site, headers, status):
    assert site.request("GET", "/api/cluster", headers=headers).status == status


def test_another_site_may_link_to_the_console_but_changes_nothing(site):
    page = site.request("GET", "/", headers={"Sec-Fetch-Site": "cross-site"})
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    site.request("POST", "/api/topics", '{"name": "planted"}', {"Origin": "http://other.example"})
    assert site.attempt("GET", "topics/planted").status == 404


def assert_needs(site, token):
    site.token = token
    assert site.description["security"] == [{"token": []}]
    paths = {"/": ["get"], "/console/main.js": ["get"], "/openapi.json": ["get"]}
    for path, methods in (paths | site.description["paths"]).items():
        for method in methods:
            status = site.request(method.upper(), re.sub(r"{\w+}", "1", path)).status
            assert status == (200 if path == "/ready" else 401)
    for authorization, status in (
        (f"bearer {token}", 200),
        (f"Basic {b64encode(f'anyone:{token}'.encode()).decode()}", 200),
        (f"Bearer {token[:-1]}", 401),
        ("Bearer é", 401),
        ("Basic x", 401),
    ):
        reply = site.request("GET", "/metrics", headers={"Authorization": authorization})
        assert reply.status == status


@pytest.mark.slow
@pytest.mark.parametrize(
    ("overrides", "flags"),
    [(ACLS, []), pytest.param(SASL, [], marks=pytest.mark.full), ({}, ["--http-host", "0.0.0.0"])],
)
def test_a_guarded_or_exposed_cluster_makes_a_token_and_shows_it_once(start_site, overrides, flags):
    site = start_site(overrides, flags=flags)
    (token,) = re.findall(r"HTTP needs this token.*: (\S+)", site.output())
    assert_needs(site, token)
    assert len(site.get(f"topics/{site.topic([{'value': 'x'}])}/records")) == 1
    by_another_name = site.request("GET", "/ready", headers={"Host": "kafka:8080"})
    assert by_another_name.status == (200 if flags else 403)


@pytest.mark.slow
def test_a_given_token_is_always_needed_and_never_logged(start_site, monkeypatch):
    monkeypatch.setenv("WIREBROKER_HTTP_TOKEN", "open:sesame")
    site = start_site()
    assert_needs(site, "open:sesame")
    assert "sesame" not in site.output()


@pytest.mark.full
def test_a_start_that_cannot_serve_http_says_why_in_one_line(site):
    def failure(*flags, **environment):
        command = [sys.executable, "-m", "wirebroker", "serve", "--ephemeral", "--port", "0"]
        done = subprocess.run(
            [*command, *flags], env=os.environ | environment, capture_output=True, timeout=60
        )
        assert done.returncode == 1
        (line,) = done.stderr.decode().splitlines()
        return line

    assert "the port is in use" in failure("--http-port", str(site.http_port))
    assert "needs --http-port" in failure("--http-host", "localhost")
    assert "without spaces" in failure("--http-port", "0", WIREBROKER_HTTP_TOKEN="a b")


@pytest.mark.trio
async def test_it_answers_while_the_brokers_are_still_starting(tmp_path, caplog):
    caplog.set_level("INFO")
    given = {"listeners": "PLAINTEXT://localhost:0", "log.dirs": str(tmp_path)}

    def statuses():
        port = int(re.search(r"localhost:(\d+)/", caplog.text)[1])
        return [request(port, "GET", path).status for path in ("/ready", "/api/topics", "/metrics")]

    async with (
        open_controls(settings_of_brokers(given, 1), is_durable=False) as controls,
        trio.open_nursery() as tasks,
    ):
        http.start(Namespace(http_host=None, http_port=0, registry_port=None), controls, tasks)
        assert await trio.to_thread.run_sync(statuses) == [503, 503, 200]
        await controls.open()
        assert await trio.to_thread.run_sync(statuses) == [200, 200, 200]
        tasks.cancel_scope.cancel()


def test_nothing_of_it_is_loaded_unasked():
    program = (
        "import sys, wirebroker.cli.main, wirebroker.cli.serve_with_devtools; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "wirebroker.cli.http" in loaded
    assert not {"wirebroker.devtools.web", "starlette", "h11", "prometheus_client"} & set(loaded)


def test_a_connection_that_its_client_has_closed_no_longer_counts(site):
    port = site.http_port
    for _ in range(6):
        with ExitStack() as held:
            for _ in range(MAX_CONNECTIONS // 4):
                connection = held.enter_context(closing(HTTPConnection("127.0.0.1", port)))
                connection.request("GET", "/ready")
                assert connection.getresponse().read() == b"ready\n"


@pytest.mark.slow
def test_careless_clients_hold_up_neither_the_broker_nor_its_stop(start_site):
    site = start_site()
    topic = site.topic()
    for _ in range(4):
        site.post(f"topics/{topic}/records", records=[{"value": "x" * 1_000_000}] * 3)
    with ExitStack() as held:

        def connect(data=b""):
            connection = socket.create_connection(("127.0.0.1", site.http_port), timeout=30)
            held.enter_context(connection).sendall(data)
            return connection

        not_reading = connect(f"GET /api/topics/{topic}/records HTTP/1.0\r\n".encode())
        not_reading.sendall(b"Host: localhost\r\n\r\n")
        assert not_reading.recv(12).endswith(b" 200")
        assert connect(b"\x16\x03\x01 not HTTP\r\n\r\n").recv(12).endswith(b" 400")
        connect(b"POST /api/topics HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        *_, one_too_many = (connect() for _ in range(MAX_CONNECTIONS))
        with suppress(ConnectionResetError):
            assert one_too_many.recv(1) == b""
        assert topic in site.producer().list_topics(timeout=30).topics
        site.stop()
