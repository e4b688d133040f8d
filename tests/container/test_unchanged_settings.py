"""What people already have for Kafka starts a broker that a real client can use."""

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from compat_tests.harness.brokers import Wirebroker, free_ports
from compat_tests.harness.security import PLAIN_MODULE, Authority
from tests.support.round_trip import round_trip
from wirebroker.config.settings import Settings
from wirebroker.config.sources import load_settings
from wirebroker.config.views import NetworkSettings

pytestmark = pytest.mark.slow

ID = "bm90LWEtcmVhbC1pZC0wMQ"
KRAFT = {
    "NODE_ID": "7",
    "PROCESS_ROLES": "broker,controller",
    "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "CONTROLLER_QUORUM_VOTERS": "7@broker:29093",
    "NUM_IO_THREADS": "8",
}


def prefixed(prefix, variables):
    return {prefix + name: text for name, text in variables.items()}


def listening(protocol, port):
    return {
        "LISTENERS": f"CONTROLLER://127.0.0.1:29093,MY_HOST://127.0.0.1:{port}",
        "ADVERTISED_LISTENERS": f"MY_HOST://localhost:{port}",
        "LISTENER_SECURITY_PROTOCOL_MAP": f"CONTROLLER:PLAINTEXT,MY_HOST:{protocol}",
        "INTER_BROKER_LISTENER_NAME": "MY_HOST",
    }


def with_variables(directory, variables):
    broker = Wirebroker(directory)
    broker.variables = variables
    return broker


def cluster_of(broker, **client):
    admin = AdminClient({"bootstrap.servers": broker.bootstrap_servers, "log_level": 0, **client})
    return admin.list_topics(timeout=client.get("socket.timeout.ms", 30_000) / 1000)


@pytest.mark.parametrize(
    ("prefix", "id_variable"),
    [
        ("KAFKA_", "CLUSTER_ID"),
        pytest.param("KAFKA_CFG_", "KAFKA_KRAFT_CLUSTER_ID", marks=pytest.mark.full),
    ],
)
def test_a_single_kraft_nodes_variables(tmp_path, prefix, id_variable):
    variables = prefixed(prefix, KRAFT | listening("PLAINTEXT", *free_ports(1)))
    with with_variables(tmp_path, variables | {id_variable: ID}) as broker:
        round_trip(broker.bootstrap_servers)
        cluster = cluster_of(broker)
        assert (cluster.cluster_id, list(cluster.brokers)) == (ID, [7])
        ignored = "ignored: controller.quorum.voters, num.io.threads, process.roles.\n"
        assert broker.output().count(ignored) == 1
        broker.stop()
        broker.variables[id_variable] = "another"
        assert cluster_of(broker.start()).cluster_id == ID
        assert f"cluster.id is another, but the cluster keeps its first id, {ID}" in broker.output()


@pytest.mark.parametrize(
    "quorum", ["bootstrap.servers=localhost:9093", "voters=1@localhost:9093"], ids=["4", "3"]
)
def test_a_file_with_the_settings_that_kafka_ships(tmp_path, quorum):
    lines = [
        f"controller.quorum.{quorum}",
        "process.roles=broker,controller",
        "listeners=PLAINTEXT://:9092,CONTROLLER://:9093",
        "advertised.listeners=PLAINTEXT://localhost:9092,CONTROLLER://localhost:9093",
        "inter.broker.listener.name=PLAINTEXT",
        "controller.listener.names=CONTROLLER",
        "listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL",
        *(f"num.{name}=2" for name in ("network.threads", "recovery.threads.per.data.dir")),
        *(f"socket.{way}.buffer.bytes=102400" for way in ("send", "receive")),
    ]
    (path := tmp_path / "server.properties").write_text("\n".join(lines))
    settings = Settings(load_settings(str(path), {}, {}))
    assert settings.view(NetworkSettings).advertised_listeners == (
        ("PLAINTEXT", "localhost", 9092),
    )
    assert [notice.partition(": ")[2] for notice in settings.notices()] == [
        "socket.receive.buffer.bytes, socket.send.buffer.bytes.",
        f"controller.quorum.{quorum.partition('=')[0]}, num.network.threads, "
        "num.recovery.threads.per.data.dir, process.roles.",
    ]


def test_the_harness_keeps_a_developers_variables_from_its_brokers(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_NODE_ID", "9")
    with Wirebroker(tmp_path) as broker:
        assert list(cluster_of(broker).brokers) == [1]


@pytest.mark.parametrize("image", [pytest.param("apache", marks=pytest.mark.full), "bitnami"])
def test_each_images_variables_for_keys_and_logins(tmp_path, image):
    authority = Authority(tmp_path)
    store, settings = authority.pem("broker"), KRAFT | listening("SASL_SSL", *free_ports(1))
    if image == "apache":
        jaas = tmp_path / "jaas.conf"
        jaas.write_text(f'KafkaServer {{\n {PLAIN_MODULE} required\n user_ann="a-b";\n}};\n')
        variables = prefixed("KAFKA_", settings | {"SASL_ENABLED_MECHANISMS": "PLAIN"})
        variables["KAFKA_OPTS"] = f"-Djava.security.auth.login.config={jaas}"
        variables["KAFKA_SSL_KEYSTORE_FILENAME"] = str(store)
    else:
        (certs := tmp_path / "certs").mkdir()
        key, mark, chain = store.read_text().partition("-----BEGIN CERTIFICATE")
        (certs / "kafka.keystore.key").write_text(key)
        (certs / "kafka.keystore.pem").write_text(mark + chain)
        (certs / "kafka.truststore.pem").write_text(authority.path.read_text())
        (passwords := tmp_path / "passwords").write_text("c,a-b\n")
        own = {"TLS_TYPE": "PEM", "MOUNTED_CONF_DIR": str(tmp_path), "CLIENT_USERS": "bob,ann"}
        own |= {"CLIENT_PASSWORDS_FILE": str(passwords), "TLS_MY_HOST_CLIENT_AUTH": "none"}
        variables = prefixed("KAFKA_CFG_", settings) | prefixed("KAFKA_", own)
    login = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(authority.path)}
    login |= {"sasl.mechanism": "PLAIN", "sasl.username": "ann", "sasl.password": "a-b"}
    with with_variables(tmp_path, variables) as broker:
        round_trip(broker.bootstrap_servers, login)
        with pytest.raises(KafkaException):
            cluster_of(broker, **login | {"sasl.password": "c", "socket.timeout.ms": 300})
        assert "so ignored: KAFKA_" not in broker.output()
