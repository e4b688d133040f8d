"""The schema registry and the HTTP API, turned on as docs/use/container.md says."""

import argparse
import json
import re
from contextlib import closing
from http.client import HTTPConnection

import pytest
import yaml
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from compat_tests.harness.brokers import free_ports
from tests.container.image import ROOT, Container, Image
from tests.support.round_trip import produce
from wirebroker.cli import http
from wirebroker.config.values import SettingError
from wirebroker.container.http_ports import apply_variables

HTTP, REGISTRY = "WIREBROKER_HTTP_PORT", "WIREBROKER_REGISTRY_PORT"
# A port that is bound to localhost refuses this address, as it would another container.
OTHER_ADDRESS = "127.0.0.2"


def get(port, path, token=""):
    with closing(HTTPConnection(OTHER_ADDRESS, port, timeout=30)) as connection:
        connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
        reply = connection.getresponse()
        return reply.status, json.load(reply)


def documented(language):
    """The first such block in the section on the registry."""
    page = (ROOT / "docs" / "use" / "container.md").read_text()
    section = page.partition("\n## The schema registry")[2]
    return re.search(f"```{language}\n(.*?)```", section, re.S)[1]


@pytest.mark.slow
def test_the_documented_serializer_reaches_the_documented_service(tmp_path):
    kafka_port, registry_port, http_port = free_ports(3)

    def local(text):
        text = text.replace("kafka:", f"{OTHER_ADDRESS}:")
        return text.replace("9092", str(kafka_port)).replace("8081", str(registry_port))

    given = yaml.safe_load(documented("yaml"))["services"]["kafka"]["environment"]
    variables = {name: local(str(value)) for name, value in given.items()} | {HTTP: str(http_port)}
    names = {"SchemaRegistryClient": SchemaRegistryClient}
    exec(local(documented("python")), names)
    image = Image(tmp_path / "root")
    with Container(image, tmp_path, variables, "--port", str(kafka_port)) as container:
        # With no retry: the registry is ready when the broker is.
        assert get(registry_port, "/subjects")[0] == 401
        assert container.exec("wirebroker-health").returncode == 0
        serialize = AvroSerializer(names["registry"], '"string"')
        value = serialize("a", SerializationContext("orders", MessageField.VALUE))
        produce(container.bootstrap_servers, "orders", [value])
        _, (record,) = get(http_port, "/api/topics/orders/records", given["WIREBROKER_HTTP_TOKEN"])
    assert (record["decoded"]["subject"], record["decoded"]["value"]) == ("orders-value", "a")


@pytest.mark.slow
@pytest.mark.full
def test_without_a_token_one_is_made_and_logged(tmp_path):
    (port,) = free_ports(1)
    image = Image(tmp_path / "root")
    with Container(image, tmp_path, {REGISTRY: str(port)}, "--port", "0") as container:
        token = re.search(r"needs this token.*: (\S+)", container.output())[1]
        assert get(port, "/subjects")[0] == 401
        assert get(port, "/subjects", token) == (200, [])
    assert "The console is at" not in container.output()


def applied(monkeypatch, variables, flags=""):
    for name in HTTP, REGISTRY:
        monkeypatch.delenv(name, raising=False)
    for name, text in variables.items():
        monkeypatch.setenv(name, text)
    parser = argparse.ArgumentParser()
    http.add_arguments(parser)
    options = parser.parse_args(flags.split())
    apply_variables(options)
    return options.http_port, options.registry_port, options.http_host


@pytest.mark.parametrize(
    ("variables", "flags", "expected"),
    [
        ({}, "", (None, None, None)),
        ({HTTP: "", REGISTRY: "tcp://127.0.0.1:8081"}, "", (None, None, None)),
        ({REGISTRY: ' "8081"\r'}, "", (None, 8081, "")),
        ({HTTP: "0"}, "", (0, None, "")),
        ({REGISTRY: "8081"}, "--registry-port 0 --http-host localhost", (None, 0, "localhost")),
        ({}, "--registry-port 8081", (None, 8081, None)),
    ],
)
def test_a_variable_fills_in_the_flags_that_were_not_given(monkeypatch, variables, flags, expected):
    assert applied(monkeypatch, variables, flags) == expected


@pytest.mark.parametrize("text", ["true", "8081:8081", "65536"])
def test_a_variable_that_is_not_a_port_is_named(monkeypatch, text):
    with pytest.raises(SettingError, match=f"{REGISTRY}: '{text}' is not a port"):
        applied(monkeypatch, {REGISTRY: text})
