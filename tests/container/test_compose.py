"""compose.yaml's brokers as three processes, with loopback ports for its names and ports."""

from contextlib import ExitStack

import pytest
import yaml
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient

from compat_tests.harness.brokers import free_ports
from compat_tests.harness.zookeeper import ZooKeeper
from tests.container.image import ROOT, Container, Image
from tests.support.round_trip import consume, produce, round_trip

pytestmark = [pytest.mark.slow, pytest.mark.full]


def on_loopback(name, service, zookeeper):
    """Its variables, and its address for clients. What does not match its ports stays wrong."""
    (published,) = service["ports"]
    _, outer, inner = published.split(":")
    internal, host, registry = free_ports(3)
    shell = {"WIREBROKER_REGISTRY_PORT": registry, "WIREBROKER_HTTP_TOKEN": "chosen"}
    places = {
        "zookeeper:2181": zookeeper.address,
        f"//{name}:19092": f"//127.0.0.1:{internal}",
        "//:19092": f"//127.0.0.1:{internal}",
        f"//localhost:{outer}": f"//127.0.0.1:{host}",
        f"//:{inner}": f"//127.0.0.1:{host}",
    }
    variables = {}
    for variable, value in service["environment"].items():
        text = str(shell[variable] if value is None else value)
        for place, local in places.items():
            text = text.replace(place, local)
        variables[variable] = text
    return variables, f"127.0.0.1:{host}"


def registry_of(container):
    url = f"http://127.0.0.2:{container.variables['WIREBROKER_REGISTRY_PORT']}"
    return SchemaRegistryClient({"url": url, "basic.auth.user.info": "app:chosen"})


def test_the_three_brokers_form_a_cluster_that_outlives_one(tmp_path):
    services = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]
    del services["zookeeper"]
    image, containers, addresses = Image(tmp_path / "root"), [], []
    with ZooKeeper(tmp_path / "zookeeper") as zookeeper, ExitStack() as running:
        for name, service in services.items():
            variables, address = on_loopback(name, service, zookeeper)
            containers.append(running.enter_context(Container(image, tmp_path / name, variables)))
            addresses.append(address)
        assert containers[0].exec(f"cub kafka-ready -b {addresses[0]} 3 30").returncode == 0
        assert [each.exec("wirebroker-health").returncode for each in containers] == [0, 0, 0]
        bootstrap = ",".join(addresses)
        produce(bootstrap, "orders", [b"before"])
        schema_id = registry_of(containers[0]).register_schema("orders-value", Schema('"int"'))
        cluster = AdminClient({"bootstrap.servers": bootstrap}).list_topics(timeout=30)
        assert sorted(f"{b.host}:{b.port}" for b in cluster.brokers.values()) == sorted(addresses)
        partition = cluster.topics["orders"].partitions[0]
        assert sorted(partition.replicas) == [1, 2, 3]
        containers[partition.leader - 1].kill()
        produce(bootstrap, "orders", [b"after"])
        assert consume(bootstrap, "orders") == [b"before", b"after"]
        survivor = containers[partition.leader % 3]
        assert registry_of(survivor).get_latest_version("orders-value").schema_id == schema_id


def test_a_broker_without_an_id_is_alone_and_its_groups_work(tmp_path):
    image, (port,) = Image(tmp_path / "root"), free_ports(1)
    with ZooKeeper(tmp_path / "zookeeper") as zookeeper:
        variables = {
            "KAFKA_CFG_ZOOKEEPER_CONNECT": f"{zookeeper.address},",
            "KAFKA_CFG_LISTENERS": f"PLAINTEXT://127.0.0.1:{port}",
        }
        with Container(image, tmp_path / "kafka", variables) as container:
            producer = Producer(
                {"bootstrap.servers": container.bootstrap_servers, "transactional.id": "a"}
            )
            producer.init_transactions(30)
            round_trip(container.bootstrap_servers)
