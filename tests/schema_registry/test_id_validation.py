"""The topic configs that refuse records without a valid schema id."""

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient, ConfigResource

from tests.schema_registry.api import record
from wirebroker.testing import Cluster, ClusterError

VALUES = {"confluent.value.schema.validation": True}
STRATEGY = "io.confluent.kafka.serializers.subject.{}NameStrategy"


def test_a_producer_gets_invalid_record_and_goes_on(cluster):
    cluster.create_topic("t", config=VALUES)
    cluster.register_schema("t-value", record("a"))
    producer = Producer(
        {"bootstrap.servers": cluster.bootstrap_servers, "compression.type": "gzip"}
    )
    outcomes = []
    for value in b"plain" * 50, b"\0\0\0\0\1" + bytes(200), None:
        producer.produce(
            "t", value, b"key", on_delivery=lambda e, _: outcomes.append(e and e.code())
        )
        producer.flush()
    assert outcomes == [KafkaError.INVALID_RECORD, None, None]
    assert len(cluster.read("t")) == 2


def test_the_id_must_be_live_under_the_topics_subject(cluster, api):
    cluster.create_topic("t", config={"confluent.key.schema.validation": True})
    cluster.register_schema("other", '"string"')
    for key, message in (b"\0\0\0\0\7", "7, which is not registered,"), (b"\0\0\0\0\1", "'t-key'"):
        with pytest.raises(ClusterError, match=message):
            cluster.produce("t", b"any", key=key)
    cluster.register_schema("t-key", '"string"')
    guid = bytes.fromhex(api.get("/schemas/ids/1")["guid"].replace("-", ""))
    cluster.produce("t", b"any", key=b"\0", headers={"__key_schema_id": b"\1" + guid})
    api.call("DELETE", "/subjects/t-key")
    with pytest.raises(ClusterError, match="not registered under"):
        cluster.produce("t", b"any", key=b"\0\0\0\0\1")


@pytest.mark.parametrize(("strategy", "subject"), [("Record", "Order"), ("TopicRecord", "t-Order")])
def test_the_other_strategies_go_by_the_records_name(cluster, strategy, subject):
    by_name = {"confluent.value.subject.name.strategy": STRATEGY.format(strategy)}
    cluster.create_topic("t", config=VALUES | by_name)
    cluster.register_schema("t-value", record("a"))
    with pytest.raises(ClusterError, match=f"under the subject '{subject}'"):
        cluster.produce("t", {"a": 1}, subject="t-value")
    cluster.register_schema(subject, record("a"))
    assert cluster.produce("t", {"a": 1}, subject=subject).offset == 0


def test_without_a_registry_it_is_refused_and_never_ignored(tmp_path):
    with Cluster(topics={"t": {"config": VALUES}}, schema_registry=True, data_dir=tmp_path):
        pass
    with Cluster(data_dir=tmp_path) as cluster:
        with pytest.raises(ClusterError, match="has no schema registry"):
            cluster.create_topic("u", config=VALUES)
        with pytest.raises(ClusterError, match="has no schema registry"):
            cluster.produce("t", b"\0\0\0\0\1")
        cluster.alter_topic("t", config=dict.fromkeys(VALUES))
        cluster.produce("t", b"plain")
        admin = AdminClient({"bootstrap.servers": cluster.bootstrap_servers})
        [described] = admin.describe_configs([ConfigResource("topic", "t")]).values()
        assert not any(name.startswith("confluent.") for name in described.result())
