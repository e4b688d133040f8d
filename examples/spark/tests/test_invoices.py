"""Both pass calmly. With `--kafka-chaos=10` the first still does, and the second fails."""

import pytest

from examples.spark import invoices
from wirebroker.spark import wait_for_query

pytestmark = pytest.mark.kafka(topics={"orders": 2, "invoices": 1})


def invoiced_orders(kafka, spark, checkpoint, **options):
    kafka.produce_many("orders", [{"id": id, "cents": 100 * id} for id in range(10)])
    query = invoices.start(spark, kafka.bootstrap_servers, checkpoint, **options)
    wait_for_query(query, kafka.bootstrap_servers)
    return sorted(record.json()["order_id"] for record in kafka.read("invoices"))


def test_each_order_is_invoiced_once(kafka, kafka_spark, tmp_path):
    assert invoiced_orders(kafka, kafka_spark, tmp_path) == list(range(10))


def test_each_order_is_invoiced_once_without_idempotence(kafka, kafka_spark, tmp_path):
    assert invoiced_orders(kafka, kafka_spark, tmp_path, idempotence=False) == list(range(10))
