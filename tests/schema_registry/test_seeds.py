"""A seed registers schemas, and writes records under them."""

import pytest

from tests.schema_registry.api import Api, optional, record
from wirebroker.testing import Cluster, ClusterError

SEED = """
schemas:
  money: money.avsc
  orders-key: key.avsc
  orders-value:
    - v1.avsc
    - {file: v2.avsc, references: {Money: money}, compatibility: none}
topics:
  orders:
    settings: {confluent.value.schema.validation: true}
    records:
      - {key: ann, value: {total: {cents: 5}}}
      - {key: bob, value: null}
  old: {subject: orders-value, version: 1, values_from: old.jsonl}
"""


@pytest.fixture
def seed(tmp_path):
    for name, text in {
        "seed.yaml": SEED,
        "money.avsc": record("cents", name="Money"),
        "key.avsc": '"string"',
        "v1.avsc": record(optional("a")),
        "v2.avsc": record({"name": "total", "type": "Money"}),
        "old.jsonl": '{"a": 1}\n\n{}\n',
    }.items():
        (tmp_path / name).write_text(text)
    return tmp_path / "seed.yaml"


def test_it_is_applied_at_the_start_and_after_a_reset(seed):
    with Cluster(seed=seed, schema_registry=True) as cluster:
        for _ in range(2):
            ann, bob = cluster.read("orders")
            assert ann.decoded[:3] == ({"total": {"cents": 5}}, "orders-value", 2)
            assert (bob.decoded_key.value, bob.value) == ("bob", None)
            assert [each.decoded.value for each in cluster.read("old")] == [{"a": 1}, {"a": 0}]
            cluster.reset()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("old.jsonl", '{}\n{"a": "x"}', r"old.jsonl, line 2: .* The field 'a' must be a whole"),
        ("v2.avsc", "{", r"seed.yaml, line 7: Invalid schema: It is not JSON"),
        ("seed.yaml", "schemas: {s: absent.avsc}", r"line 1: Cannot read .*absent.avsc"),
        ("seed.yaml", "schemas: {s: [v1.avsc, money.avsc]}", "line 1: .* is incompatible"),
        ("seed.yaml", "topics: {t: {subject: s}}", "line 1: Subject 's' not found"),
    ],
)
def test_a_fault_is_located_and_changes_nothing(seed, tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ClusterError, match=message):
        Cluster(seed=seed, schema_registry=True, data_dir=tmp_path / "data").start()
    with Cluster(schema_registry=True, data_dir=tmp_path / "data") as cluster:
        assert Api(cluster.schema_registry_url).get("/subjects") == []


def test_it_needs_the_registry(seed):
    with pytest.raises(ClusterError, match="schema_registry=True"):
        Cluster(seed=seed).start()
