"""The image's scripts, called as compose files and Testcontainers call them."""

import re
import socket

import pytest
from confluent_kafka.admin import AdminClient, ConfigResource

from compat_tests.harness.brokers import free_ports
from compat_tests.harness.security import Authority
from compat_tests.harness.waiting import settled
from tests.container.image import Container, Image
from tests.support.round_trip import round_trip

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("root"))


@pytest.fixture(scope="module")
def container(image, tmp_path_factory):
    directory, variables = tmp_path_factory.mktemp("container"), {"KAFKA_CLUSTER_ID": "ours"}
    with Container(image, directory, variables, "--port", "0") as running:
        yield running


def test_by_default_it_listens_everywhere_advertises_localhost_and_is_healthy(container):
    socket.create_connection(("127.0.0.2", container.port)).close()
    assert container.exec("wirebroker-health").returncode == 0
    assert (container.directory / "data" / "meta.properties").exists()
    printed = container.exec(f"kafka-broker-api-versions --bootstrap-server :{container.port}")
    assert printed.stdout.startswith(f"localhost:{container.port} (id: 1 rack: null) -> (\n")


def test_the_usual_health_checks_pass(image, container):
    address = container.bootstrap_servers
    script = f"{image.root}/opt/kafka/bin/kafka-cluster.sh"
    printed = container.exec(f"{script} cluster-id --bootstrap-server localhost:1,{address}")
    assert (printed.returncode, printed.stdout) == (0, "Cluster ID: ours\n")
    assert container.exec(f"cub kafka-ready -b {address} 1 20").returncode == 0
    assert container.exec(f"kafka-topics --bootstrap-server {address} --list").returncode == 0


def test_the_tools_work_in_a_login_shell_and_by_a_path_from_the_working_directory(image, container):
    address, work = container.bootstrap_servers, image.root / "var" / "lib" / "kafka"
    # A login shell sets PATH again, without the directory that wirebroker is installed in.
    printed = container.exec(
        f"cd {work} && PATH={image.root}/usr/bin && wirebroker --version && "
        f"./opt/kafka/bin/kafka-cluster.sh cluster-id --bootstrap-server {address} '||' exit 1"
    )
    assert (printed.stderr, printed.stdout.splitlines()[1:]) == ("", ["Cluster ID: ours"])


@pytest.mark.full
def test_the_working_directory_may_be_the_data_directory(tmp_path):
    image = Image(tmp_path)
    work = tmp_path / "var" / "lib" / "kafka"
    for _ in range(2):
        with Container(image, work, {"KAFKA_LOG_DIRS": str(work)}, "--port", "0") as container:
            assert container.exec("wirebroker-health").returncode == 0
    assert (work / "opt" / "kafka" / "bin" / "kafka-topics.sh").exists()


@pytest.mark.full
def test_the_advertised_host_name_of_older_files_is_advertised(image, tmp_path):
    (port,) = free_ports(1)
    variables = {"KAFKA_ADVERTISED_HOST_NAME": "127.0.0.2", "KAFKA_PORT": str(port)}
    with Container(image, tmp_path, variables):
        admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{port}"})
        (broker,) = admin.list_topics(timeout=30).brokers.values()
    assert (broker.host, broker.port) == ("127.0.0.2", port)


@pytest.mark.full
def test_a_start_up_script_can_create_topics_and_list_them(container):
    topics = f"kafka-topics.sh --bootstrap-server={container.bootstrap_servers}"
    create = f"{topics} --create --topic orders --partitions 3 --config retention.ms=5000"
    printed = container.exec(f"{create} && {create} --if-not-exists && {topics} --list && {create}")
    assert (printed.returncode, printed.stdout) == (1, "Created topic orders.\norders\n")
    assert "already exists" in printed.stderr
    admin = AdminClient({"bootstrap.servers": container.bootstrap_servers})
    (settings,) = admin.describe_configs([ConfigResource("topic", "orders")]).values()
    assert settings.result()["retention.ms"].value == "5000"
    assert len(admin.list_topics().topics["orders"].partitions) == 3


@pytest.mark.full
@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("kafka-topics --bootstrap-server 127.0.0.1:{closed} --list --timeout .1", "Cannot reach"),
        ("kafka-topics --bootstrap-server {address} --alter", "does not do: --alter"),
        ("kafka-consumer-groups.sh", "kafka-consumer-groups needs a JVM.*wirebroker groups"),
        ("kafka-topics --bootstrap-server {address} --describe --topic no", "'no' does not exist"),
        ("kafka-console-consumer --topic a --bootstrap-server {address} --group g", "do: --group"),
        (
            "kafka-console-consumer --topic a --bootstrap-server {address} --property a=1",
            "does not do: --property a",
        ),
        (
            "echo a | kafka-console-producer --topic a --broker-list {address} "
            "--property parse.key=true",
            "line 1: it has no key.separator",
        ),
        ("cub kafka-ready -b {address} 2 1", "Only 1 of 2 brokers"),
        ("WIREBROKER_READY_FILE=absent wirebroker-health", "not ready"),
    ],
)
def test_a_tool_fails_and_says_why(container, command, complaint):
    (closed,) = free_ports(1)
    printed = container.exec(command.format(address=container.bootstrap_servers, closed=closed))
    assert printed.returncode
    assert re.search(complaint, printed.stderr)


IN_KRAFT_MODE = {
    "CLUSTER_ID": "c29tZS1jbHVzdGVyLWlkIQ==",
    "KAFKA_PROCESS_ROLES": "broker,controller",
    "KAFKA_CONTROLLER_LISTENER_NAMES": "CONTROLLER",
    "KAFKA_CONTROLLER_QUORUM_VOTERS": "1@localhost:9094",
}
# What each module's start script does, and the line that it then waits for.
MODULES = {
    "java": (
        IN_KRAFT_MODE,
        "exec {etc}/kafka/docker/run",
        "Transitioning from RECOVERY to RUNNING",
    ),
    "python with kraft": (
        IN_KRAFT_MODE,
        "echo kafka-storage format >> {etc}/confluent/docker/configure\n"
        ". {etc}/confluent/docker/bash-config; {etc}/confluent/docker/configure\n"
        "exec {etc}/confluent/docker/launch",
        "Kafka Server started",
    ),
    "python with zookeeper": (
        {"KAFKA_ZOOKEEPER_CONNECT": "localhost:2181"},
        "echo clientPort=2181 > zookeeper.properties; zookeeper-server-start zookeeper.properties\n"
        "echo > {etc}/confluent/docker/ensure; exec {etc}/confluent/docker/run",
        r"\[KafkaServer id=1\] started",
    ),
}


@pytest.mark.parametrize(
    "module", [pytest.param(m, marks=[] if m == "java" else pytest.mark.full) for m in MODULES]
)
def test_it_starts_as_testcontainers_starts_it(image, tmp_path, module):
    (variables, script, awaited), (port,) = MODULES[module], free_ports(1)
    variables = variables | {
        "KAFKA_BROKER_ID": "1",
        "KAFKA_LISTENERS": f"PLAINTEXT://127.0.0.1:{port},BROKER://127.0.0.1:0",
        # As in a container, the broker's own advertised address leads nowhere.
        "KAFKA_ADVERTISED_LISTENERS": f"PLAINTEXT://localhost:{port},BROKER://localhost:1",
        "KAFKA_LISTENER_SECURITY_PROTOCOL_MAP": "BROKER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "KAFKA_INTER_BROKER_LISTENER_NAME": "BROKER",
        "KAFKA_LOG_FLUSH_INTERVAL_MESSAGES": str(2**63 - 1),
    }
    script = script.format(etc=image.root / "etc")
    with Container(image, tmp_path, variables, "sh", "-ec", script) as container:
        settled(lambda: re.search(awaited, container.output()))
        round_trip(container.bootstrap_servers)


@pytest.mark.full
def test_a_broker_with_tls_is_healthy_until_it_stops_and_logs_no_complaint(image, tmp_path):
    store = Authority(tmp_path).pem("broker")
    variables = {"KAFKA_LISTENERS": "SSL://localhost:0", "KAFKA_SSL_KEYSTORE_LOCATION": str(store)}
    with Container(image, tmp_path, variables) as container:
        assert container.exec("wirebroker-health").returncode == 0
    assert "handshake" not in container.output()
    assert "cannot reach" in container.exec("wirebroker-health").stderr
