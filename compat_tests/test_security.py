"""Real clients and Kafka's tools over SASL_SSL, under ACLs."""

import re

import confluent_kafka
import javaproperties
import kafka
import pytest

from compat_tests.harness.security import (
    PLAIN_MODULE,
    SCRAM_MODULE,
    WITH_ACLS,
    Authority,
    jaas,
    plain_users,
    secured_broker,
)
from compat_tests.harness.spark import SPARK_ENVIRONMENT, connector_jars
from compat_tests.harness.toolchains import kafka_tool, require, run
from compat_tests.harness.waiting import PATIENCE_S, settled
from spark_examples.connector import find_connector, local_session

pytestmark = pytest.mark.slow


class Secured:
    def __init__(self, address, authority, directory):
        self.address = address
        self.trusted = str(authority.path)
        self._trust_settings = authority.trust_settings()
        self._directory = directory

    def java_settings(self, mechanism="PLAIN", user="admin", password=None, **options):
        module = PLAIN_MODULE if mechanism == "PLAIN" else SCRAM_MODULE
        login = jaas(module, username=user, password=password or f"{user}-secret", **options)
        settings = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": mechanism,
            "sasl.jaas.config": login,
        }
        return settings | {name: str(value) for name, value in self._trust_settings.items()}

    def tool(self, name, *args, stdin="", **login):
        path = self._directory / "client.properties"
        path.write_text(javaproperties.dumps(self.java_settings(**login)))
        where = "--bootstrap-server", self.address, "--command-config", path
        return kafka_tool(name, *where, *args, stdin=stdin).stdout

    def librdkafka_settings(self, mechanism="SCRAM-SHA-512", user="ann"):
        return {
            "bootstrap.servers": self.address,
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self.trusted,
            "sasl.mechanism": mechanism,
            "sasl.username": user,
            "sasl.password": f"{user}-secret",
        }


@pytest.fixture(scope="module")
def secured(pytestconfig, tmp_path_factory, new_broker):
    """Ann has a SCRAM password, and every right on what begins with "anns"."""
    directory = tmp_path_factory.mktemp("secured")
    authority = Authority(directory)
    settings = (
        WITH_ACLS
        | authority.store_settings()
        | {
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.secure.plain.sasl.jaas.config": plain_users("admin", "bob"),
            "listener.name.secure.scram-sha-512.sasl.jaas.config": jaas(SCRAM_MODULE),
            "connections.max.reauth.ms": 60_000,
            "delegation.token.secret.key": "key",
            "offsets.topic.num.partitions": 1,
        }
    )
    kind = pytestconfig.getoption("broker")
    broker, ports = secured_broker(kind, directory, {"SECURE": "SASL_SSL"}, settings)
    with broker:
        secured = Secured(f"127.0.0.1:{ports['SECURE']}", authority, directory)
        password = "SCRAM-SHA-512=[password=ann-secret]"
        secured.tool("configs", "--alter", "--user", "ann", "--add-config", password)
        named = "--topic", "anns", "--group", "anns", "--transactional-id", "anns"
        by_prefix = "--resource-pattern-type", "prefixed"
        secured.tool("acls", "--add", "--allow-principal", "User:ann", *named, *by_prefix)
        yield secured


def test_confluent_kafka_writes_a_transaction_and_reads_it_in_a_group(secured):
    settings = secured.librdkafka_settings()
    producer = confluent_kafka.Producer(settings | {"transactional.id": "anns-1"})
    producer.init_transactions(PATIENCE_S)
    producer.begin_transaction()
    producer.produce("anns-confluent", b"v" * 500_000)
    producer.commit_transaction(PATIENCE_S)
    consumer = confluent_kafka.Consumer(
        settings | {"group.id": "anns-1", "auto.offset.reset": "earliest"}
    )
    consumer.subscribe(["anns-confluent"])
    assert consumer.poll(PATIENCE_S).value() == b"v" * 500_000
    consumer.close()


def test_a_missing_acl_fails_as_it_would_in_production(secured):
    producer, errors = confluent_kafka.Producer(secured.librdkafka_settings("PLAIN", "bob")), []
    producer.produce(
        "anns-confluent", b"v", on_delivery=lambda error, _: errors.append(error.name())
    )
    producer.flush(PATIENCE_S)
    assert errors == ["TOPIC_AUTHORIZATION_FAILED"]


def test_kafka_python_writes_and_reads(secured):
    settings = {
        "bootstrap_servers": secured.address,
        "security_protocol": "SASL_SSL",
        "ssl_cafile": secured.trusted,
        "sasl_mechanism": "SCRAM-SHA-512",
        "sasl_plain_username": "ann",
        "sasl_plain_password": "ann-secret",
    }
    producer = kafka.KafkaProducer(**settings)
    producer.send("anns-python", b"v").get(PATIENCE_S)
    producer.close()
    consumer = kafka.KafkaConsumer("anns-python", auto_offset_reset="earliest", **settings)
    (records,) = settled(lambda: consumer.poll(100)).values()
    consumer.close()
    assert [each.value for each in records] == [b"v"]


def test_kcat_logs_in(secured, pytestconfig):
    settings = secured.librdkafka_settings()
    if pytestconfig.getoption("broker") == "kafka":  # It refuses SCRAM to librdkafka before 2.6.1.
        settings = secured.librdkafka_settings("PLAIN", "admin")
    options = [f"-X{name}={value}" for name, value in settings.items()]
    assert f"at {secured.address}" in run([require("kcat"), "-L", *options]).stdout


def test_java_writes_with_a_delegation_token_and_reads_as_its_owner(secured):
    as_ann = {"mechanism": "SCRAM-SHA-512", "user": "ann"}
    made = secured.tool("delegation-tokens", "--create", "--max-life-time-period", "-1", **as_ann)
    token_id, hmac = re.search(r"^(\S{22}) +(\S{88}) +User:ann", made, re.M).groups()
    by_token = as_ann | {"user": token_id, "password": hmac, "tokenauth": "true"}
    secured.tool("console-producer", "--topic", "anns-java", stdin="v\n", **by_token)
    reading = "--topic", "anns-java", "--group", "anns-2", "--from-beginning", "--max-messages", "1"
    assert secured.tool("console-consumer", *reading, **as_ann).splitlines()[-1] == "v"


@pytest.mark.full
def test_kafka_delegation_tokens_describes_renews_and_expires(secured):
    made = secured.tool("delegation-tokens", "--create", "--max-life-time-period", "-1", user="bob")
    hmac = re.search(r" (\S{88}) ", made)[1]
    describing = "--describe", "--owner-principal", "User:bob"
    secured.tool(
        "delegation-tokens", "--renew", "--hmac", hmac, "--renew-time-period", "-1", user="bob"
    )
    assert hmac in secured.tool("delegation-tokens", *describing, user="bob")
    secured.tool(
        "delegation-tokens", "--expire", "--hmac", hmac, "--expiry-time-period", "-1", user="bob"
    )
    assert hmac not in secured.tool("delegation-tokens", *describing, user="bob")


@pytest.mark.full
def test_kafka_acls_lists_and_removes(secured):
    right = "--allow-principal", "User:cy", "--operation", "Read", "--topic", "cys"
    secured.tool("acls", "--add", *right)
    listed = secured.tool("acls", "--list", "--topic", "cys")
    assert "(principal=User:cy, host=*, operation=READ, permissionType=ALLOW)" in listed
    secured.tool("acls", "--remove", "--force", *right)
    assert "User:cy" not in secured.tool("acls", "--list")


@pytest.mark.full
def test_kafka_configs_shows_a_users_quota_and_credential(secured):
    secured.tool(
        "configs", "--alter", "--user", "ann", "--add-config", "producer_byte_rate=1000000000"
    )
    described = secured.tool("configs", "--describe", "--user", "ann")
    assert "producer_byte_rate=1.0E9" in described
    assert "SCRAM-SHA-512=iterations=4096" in described


@pytest.mark.full
def test_spark_writes_and_reads(secured, monkeypatch):
    for name, value in SPARK_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    settings = secured.java_settings("SCRAM-SHA-512", "ann") | {
        "bootstrap.servers": secured.address
    }
    options = {f"kafka.{name}": value for name, value in settings.items()}
    with local_session("secured", find_connector(connector_jars())) as spark:
        frame = spark.range(3).selectExpr("CAST(id AS STRING) AS value")
        frame.write.format("kafka").options(topic="anns-spark", **options).save()
        read = spark.read.format("kafka").options(subscribe="anns-spark", **options).load()
        assert sorted(bytes(row.value) for row in read.collect()) == [b"0", b"1", b"2"]
