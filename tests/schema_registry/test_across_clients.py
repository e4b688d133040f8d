"""confluent-kafka, @confluentinc/schemaregistry and franz-go's sr, on one registry."""

import json
import sys
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import NamedTuple
from uuid import UUID

import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    SchemaRegistryError,
    ServerConfig,
)

from compat_tests.clients.driver import Driver
from compat_tests.clients.errors import ClientError, refused
from compat_tests.harness.toolchains import run
from tests.schema_registry.api import Api, optional, record
from tests.schema_registry.clients.confluent import InProcessDriver
from tests.schema_registry.clients.programs import NODE_PACKAGE, PROGRAMS
from wirebroker.testing import Cluster

pytestmark = pytest.mark.slow

CLIENTS = ("python", "node", "go")
PROTOS = Path(__file__).with_name("clients") / "schemas"
A, AB, B = record("a"), record("a", optional("b")), record("b")


class Case(NamedTuple):
    type: str
    schema: str | None
    imports: dict[str, str]
    value: object
    message: str | None = None
    index: bytes = b""  # Of a Protobuf message: a count and the path, as zigzag varints.


LINE = {"item": "crème brûlée", "price": {"cents": 450, "currency": "EUR"}}
AVRO_MONEY = record(
    "cents",
    {"name": "currency", "type": {"type": "enum", "name": "Currency", "symbols": ["USD", "EUR"]}},
    name="shop.Money",
)
AVRO_LINE = record(
    {"name": "item", "type": "string"}, {"name": "price", "type": "shop.Money"}, name="shop.Line"
)
JSON_MONEY = {"type": "object", "properties": {"cents": {"type": "integer"}}}
JSON_LINE = {
    "title": "Line",
    "type": "object",
    "properties": {"item": {"type": "string"}, "price": {"$ref": "money.json"}},
}
ORDER = {
    "lines": [LINE],
    "placedAt": "2024-02-29T12:00:00Z",
    "discounts": {"spring": {"percent": 5}},
    "note": "",
    "customer": {"name": "shop 7"},
}
protobuf = partial(
    Case,
    "PROTOBUF",
    (PROTOS / "shop/order.proto").read_text(),
    {"shop/money.proto": (PROTOS / "shop/money.proto").read_text()},
)
CASES = {
    "avro": Case("AVRO", AVRO_LINE, {"shop.Money": AVRO_MONEY}, LINE),
    "json": Case("JSON", json.dumps(JSON_LINE), {"money.json": json.dumps(JSON_MONEY)}, LINE),
    "protobuf-first": protobuf(ORDER["customer"], "shop.Customer", b"\0"),
    "protobuf-second": protobuf(ORDER, "shop.Order", b"\2\2"),
    "protobuf-nested": protobuf(LINE, "shop.Order.Line", b"\4\2\2"),
}


class Clients:
    """Each call is made by a new client, whose caches are empty."""

    def __init__(self, url, drivers, descriptors):
        self.url = url
        self._drivers = drivers
        self._descriptors = descriptors

    def write(self, client, topic, case, in_header=False):
        given = {"schema": case.schema, "imports": case.imports, "value": case.value}
        return self._on_topic(client, "write", topic, case, in_header=in_header, **given)

    def read(self, client, topic, case, written):
        return self._on_topic(client, "read", topic, case, **written)

    def call(self, client, method, *arguments):
        """Any method of the Node or the Go client."""
        return self._request(client, "call", method=method, arguments=arguments)

    def _on_topic(self, client, op, topic, case, **more):
        protobuf = {"descriptors": self._descriptors, "message": case.message}
        return self._request(client, op, topic=topic, type=case.type, **protobuf, **more)

    def _request(self, client, op, **arguments):
        return self._drivers[client].call(0, op, url=self.url, **arguments)


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    with ThreadPoolExecutor() as builders:
        list(builders.map(lambda program: program.command(), PROGRAMS))
    descriptors = tmp_path_factory.mktemp("protoc") / "descriptors"
    protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "--include_imports"]
    run([*protoc, f"--descriptor_set_out={descriptors}", "shop/order.proto"], cwd=PROTOS)
    with ExitStack() as stack:
        drivers = {each.name: stack.enter_context(closing(Driver(each))) for each in PROGRAMS}
        drivers["python"] = InProcessDriver()
        cluster = stack.enter_context(Cluster(schema_registry=True))
        yield Clients(cluster.schema_registry_url, drivers, descriptors.read_bytes())


@pytest.fixture
def api(clients):
    return Api(clients.url)


@pytest.mark.parametrize("place", ["payload", "header"])
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("writer", CLIENTS)
def test_each_client_reads_what_one_wrote(clients, api, writer, name, place):
    case, topic = CASES[name], f"{writer}-{name}-{place}"
    written = clients.write(writer, topic, case, in_header=place == "header")
    version = api.get(f"/subjects/{topic}-value/versions/latest")
    assert [each["name"] for each in version["references"]] == list(case.imports)
    if place == "header":
        assert b64decode(written["header"]) == b"\1" + UUID(version["guid"]).bytes + case.index
    else:
        assert written["header"] is None
        prefix = b"\0" + version["id"].to_bytes(4) + case.index
        assert b64decode(written["payload"]).startswith(prefix)
    read = {reader: clients.read(reader, topic, case, written) for reader in CLIENTS}
    assert read == dict.fromkeys(CLIENTS, case.value)


@pytest.mark.parametrize("name", ["avro", "json", "protobuf-first"])
def test_a_schema_has_one_version_whichever_client_registers_it(clients, api, name):
    """Go sends Protobuf as text, and the other two as descriptors."""
    for writer in CLIENTS:
        clients.write(writer, name, CASES[name])
    for subject in (f"{name}-value", *CASES[name].imports):
        assert api.get(f"/subjects/{subject.replace('/', '%2F')}/versions") == [1]


@pytest.mark.parametrize("type", ["AVRO", "JSON"])
def test_each_client_reads_under_a_schema_that_node_derived_from_the_value(clients, type):
    case, topic = Case(type, None, {}, {"lines": [LINE], "paid": True}), f"derived-{type}"
    written = clients.write("node", topic, case)
    read = {reader: clients.read(reader, topic, case, written) for reader in CLIENTS}
    assert read == dict.fromkeys(CLIENTS, case.value)


@pytest.mark.parametrize("reader", CLIENTS)
def test_a_reader_holds_json_to_the_schema_that_is_referred_to(clients, reader):
    """JSON parses without its schema, so only a refusal shows that the reader has it."""
    written = clients.write("python", "invalid", CASES["json"])
    payload = b64decode(written["payload"]).replace(b"450", b'"450"')
    written["payload"] = b64encode(payload).decode()
    with pytest.raises(ClientError, match="integer"):
        clients.read(reader, "invalid", CASES["json"], written)


def test_confluent_kafka_manages_a_subject(clients):
    client, subject = SchemaRegistryClient({"url": clients.url}), "python/orders"
    first = client.register_schema_full_response(subject, Schema(A, "AVRO"))
    assert client.test_compatibility_all_versions(subject, Schema(AB, "AVRO"), verbose=True)
    assert not client.test_compatibility(subject, Schema(B, "AVRO"))
    client.set_config(subject, ServerConfig(compatibility_group="major"))
    client.set_compatibility(subject, "NONE")
    config = client.get_config(subject)
    assert (config.compatibility_level, config.compatibility_group) == ("NONE", "major")
    assert client.update_mode(subject, "READONLY") == client.get_mode(subject) == "READONLY"
    with pytest.raises(SchemaRegistryError) as refusal:
        client.register_schema(subject, Schema(B, "AVRO"))
    assert refusal.value.error_code == 42205
    assert client.delete_mode(subject) == "READONLY"
    client.register_schema(subject, Schema(B, "AVRO"))
    assert client.delete_config(subject).compatibility_level == "NONE"
    assert client.get_subjects(subject_prefix="python/") == [subject]
    assert subject in client.get_subjects_by_schema_id(first.schema_id)
    assert client.delete_version(subject, 1) == 1
    assert client.get_versions(subject) == [2]
    assert client.get_versions(subject, deleted=True) == [1, 2]
    assert client.delete_subject(subject) == [2]
    assert client.delete_subject(subject, permanent=True) == [1, 2]
    assert client.get_subjects(subject_prefix="python/", deleted=True) == []


def test_the_node_client_manages_a_subject(clients):
    """It has no calls about the mode."""
    call, subject = partial(clients.call, "node"), "node-orders"
    id = call("register", subject, {"schema": A})
    assert call("getId", subject, {"schema": A}) == id
    assert call("getVersion", subject, {"schema": A}) == 1
    assert call("testSubjectCompatibility", subject, {"schema": AB}) is True
    assert call("testCompatibility", subject, 1, {"schema": B}) is False
    with refused(40901):
        call("register", subject, {"schema": B})
    assert call("updateCompatibility", subject, "NONE") == "NONE"
    assert call("getCompatibility", subject) == "NONE"
    assert call("getDefaultCompatibility") == "BACKWARD"
    call("updateConfig", subject, call("getConfig", subject) | {"normalize": True})
    assert call("getConfig", subject) == {"compatibilityLevel": "NONE", "normalize": True}
    call("register", subject, {"schema": B, "metadata": {"properties": {"major": "2"}}})
    assert call("getLatestWithMetadata", subject, {"major": "2"})["version"] == 2
    assert subject in call("getAllSubjects")
    assert call("deleteSubjectVersion", subject, 1) == 1
    assert call("getAllVersions", subject) == [2]
    assert call("getSchemaMetadata", subject, 1, True)["id"] == id
    assert call("deleteSubject", subject) == [2]
    assert call("deleteSubject", subject, True) == [1, 2]
    with refused(40401):
        call("getLatestSchemaMetadata", subject)


def test_franz_go_manages_a_subject(clients):
    call, subject = partial(clients.call, "go"), "go/orders"
    assert call("SupportedTypes") == ["AVRO", "PROTOBUF", "JSON"]
    first = call("CreateSchema", subject, {"schema": A})
    assert call("LookupSchema", subject, {"schema": A}) == first
    assert call("SchemaIDsByGUID", first["guid"]) == [{"context": ".", "id": first["id"]}]
    assert json.loads(call("SchemaTextByVersion", subject, -1)) == json.loads(A)
    assert call("CheckCompatibility", subject, -1, {"schema": AB})["is_compatible"]
    assert "'b'" in call("CheckCompatibility", subject, -2, {"schema": B})["messages"][0]
    with refused(40901):
        call("CreateSchema", subject, {"schema": B})
    assert call("SetCompatibility", {"compatibility": "NONE"}, [subject]) == "NONE"
    assert call("Compatibility", [subject]) == "NONE"
    assert call("SetMode", "READONLY", [subject]) == call("Mode", [subject]) == "READONLY"
    with refused(42205):
        call("CreateSchema", subject, {"schema": B})
    assert call("ResetMode", [subject]) == "READONLY"
    call("CreateSchema", subject, {"schema": B})
    assert call("ResetCompatibility", [subject]) == "NONE"
    assert [each["version"] for each in call("Schemas", subject)] == [1, 2]
    assert subject in call("Subjects")
    call("DeleteSchema", subject, 1, False)
    assert call("SubjectVersions", subject) == [2]
    assert call("DeleteSubject", subject, False) == [2]
    assert call("DeleteSubject", subject, True) == [1, 2]
    assert call("SetMode", "IMPORT", [subject]) == "IMPORT"
    imported = call("CreateSchemaWithIDAndVersion", subject, {"schema": AB}, 9000, 7)
    assert (imported["id"], imported["version"]) == (9000, 7)
    # It reads this one back through /contexts/.dev/.
    assert call("CreateSchema", ":.dev:orders", {"schema": B})["subject"] == ":.dev:orders"


def test_the_lock_file_names_no_registry():
    packages = json.loads((NODE_PACKAGE / "package-lock.json").read_text())["packages"]
    assert len(packages) > 1
    assert [name for name, package in packages.items() if "resolved" in package] == []
