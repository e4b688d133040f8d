"""The znode layout and its JSON: Kafka's paths and keys, with wirebroker's keys added."""

import json
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.views import Endpoint
from wirebroker.controller.backends.backend import LiveBroker
from wirebroker.metadata.image import BrokerRegistration, MetadataRecord, PartitionState, TopicImage
from wirebroker.metadata.serde import Document, from_document, to_document
from wirebroker.protocol.topics import id_from_text, id_to_text

FORMAT = 1

FORMAT_MARKER = "/wirebroker"  # Holds the format version.
REGISTRATIONS = "/wirebroker/brokers"
DELETED_TOPICS = "/wirebroker/graveyard"
ROWS = "/wirebroker/rows"
CLUSTER_ID = "/cluster/id"
BROKER_IDS = "/brokers/ids"
TOPICS = "/brokers/topics"
CONTROLLER = "/controller"
CONTROLLER_EPOCH = "/controller_epoch"
PRODUCER_IDS = "/latest_producer_id_block"
CONFIGS: Mapping[int, str] = {
    ConfigResourceType.TOPIC: "/config/topics",
    ConfigResourceType.BROKER: "/config/brokers",
    ConfigResourceType.CLIENT_METRICS: "/config/client-metrics",
    ConfigResourceType.GROUP: "/config/groups",
}

# What decoding raises for a znode that another program wrote.
DECODE_ERRORS = (ValueError, KeyError, TypeError, AttributeError)

_DEFAULT_ENTITY = "<default>"
_OUR_KEY = "wirebroker"


def initial_znodes(cluster_id: str) -> dict[str, bytes]:
    """A new cluster's znodes, parents first."""
    parents = [
        "/cluster",
        "/brokers",
        "/config",
        REGISTRATIONS,
        ROWS,
        BROKER_IDS,
        TOPICS,
        *CONFIGS.values(),
    ]
    return {
        FORMAT_MARKER: _encode({"format": FORMAT}),
        **dict.fromkeys(parents, b""),
        CLUSTER_ID: encode_cluster_id(cluster_id),
        CONTROLLER_EPOCH: b"0",
    }


def topic_path(topic: str) -> str:
    return f"{TOPICS}/{topic}"


def partitions_path(topic: str) -> str:
    return f"{TOPICS}/{topic}/partitions"


def partition_path(topic: str, partition: int | str) -> str:
    return f"{TOPICS}/{topic}/partitions/{partition}"


def state_path(topic: str, partition: int) -> str:
    return f"{TOPICS}/{topic}/partitions/{partition}/state"


def config_path(resource_type: int, name: str) -> str:
    """The name is escaped, so that any text becomes one path component."""
    component = quote(name, safe="", errors="surrogatepass") or _DEFAULT_ENTITY
    component = component if component.strip(".") else component.replace(".", "%2E")
    return f"{CONFIGS[resource_type]}/{component}"


def config_name(component: str) -> str:
    return "" if component == _DEFAULT_ENTITY else unquote(component, errors="surrogatepass")


def _encode(document: Document) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def decode_format(data: bytes) -> int:
    return int(json.loads(data)["format"])


def encode_cluster_id(cluster_id: str) -> bytes:
    return _encode({"version": "1", "id": cluster_id})


def decode_cluster_id(data: bytes) -> str:
    return str(json.loads(data)["id"])


def encode_controller(node_id: int, wall_ms: int) -> bytes:
    return _encode({"version": 1, "brokerid": node_id, "timestamp": str(wall_ms)})


def decode_controller(data: bytes) -> int:
    return int(json.loads(data)["brokerid"])


def encode_broker(broker: LiveBroker, wall_ms: int) -> bytes:
    node = broker.node
    protocols = {each.listener: "PLAINTEXT" for each in node.endpoints} | dict(broker.protocols)
    return _encode(
        {
            "version": 4,
            "host": node.endpoints[0].host,
            "port": node.endpoints[0].port,
            "endpoints": [_url(endpoint) for endpoint in node.endpoints],
            "listener_security_protocol_map": protocols,
            **({"rack": node.rack} if node.rack else {}),
            "jmx_port": -1,
            "timestamp": str(wall_ms),
            _OUR_KEY: {
                "node": to_document(node),
                "peer_endpoint": broker.peer_endpoint,
                "intact_epochs": broker.intact_epochs,
            },
        }
    )


def _url(endpoint: Endpoint) -> str:
    host = f"[{endpoint.host}]" if ":" in endpoint.host else endpoint.host
    return f"{endpoint.listener}://{host}:{endpoint.port}"


def decode_broker(data: bytes, epoch: int) -> LiveBroker:
    ours = json.loads(data)[_OUR_KEY]
    node = from_document(ours["node"] | {"epoch": epoch})
    if not isinstance(node, BrokerRegistration):
        raise TypeError("not a broker")
    return LiveBroker(node, Endpoint(*ours["peer_endpoint"]), tuple(ours["intact_epochs"]))


def encode_topic(topic: TopicImage) -> bytes:
    states = topic.partitions
    return _encode(
        {
            "version": 3,
            "topic_id": id_to_text(topic.id),
            "partitions": {each.partition: each.replicas for each in states},
            "adding_replicas": {each.partition: each.adding for each in states if each.adding},
            "removing_replicas": {s.partition: s.removing for s in states if s.removing},
        }
    )


def decode_topic(data: bytes) -> tuple[bytes, int]:
    """The topic's id and partition count."""
    document = json.loads(data)
    return id_from_text(document["topic_id"]), len(document["partitions"])


def encode_state(state: PartitionState, controller_epoch: int) -> bytes:
    """The whole state, replicas included, so that a partition changes in one write."""
    ours = state._asdict()
    del ours["topic"], ours["partition"]
    kafka_fields = {key: ours.pop(key) for key in ("leader", "leader_epoch", "isr")}
    return _encode(
        {"version": 1, "controller_epoch": controller_epoch, **kafka_fields, _OUR_KEY: ours}
    )


def decode_state(topic: str, partition: int, data: bytes) -> PartitionState:
    document = json.loads(data)
    fields: dict[str, Any] = {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in document[_OUR_KEY].items()
    }
    return PartitionState(
        topic,
        partition,
        isr=tuple(document["isr"]),
        leader=document["leader"],
        leader_epoch=document["leader_epoch"],
        **fields,
    )


def encode_config(values: Mapping[str, str]) -> bytes:
    return _encode({"version": 1, "config": dict(values)})


def decode_config(data: bytes) -> dict[str, str]:
    return dict(json.loads(data)["config"])


def encode_producer_ids(block: range) -> bytes:
    first, last = str(block.start), str(block.stop - 1)
    return _encode({"version": 1, "broker": -1, "block_start": first, "block_end": last})


def decode_next_producer_id(data: bytes) -> int:
    return int(json.loads(data)["block_end"]) + 1


def encode_change(change: MetadataRecord) -> bytes:
    """For records that have no place in Kafka's layout."""
    return _encode(to_document(change))


def decode_change(data: bytes) -> MetadataRecord:
    return from_document(json.loads(data))
