"""Well-configured clients raise no finding, whatever their library."""

import pytest

from compat_tests.clients.catalog import Can, each_library
from compat_tests.clients.client import Client
from compat_tests.clients.handles import share_out
from compat_tests.clients.records import Record, numbered, one_in_each, values
from wirebroker.testing import Cluster


@pytest.mark.slow
@each_library(Can.TRANSACTIONS)
def test_producing_rebalancing_and_transactions_raise_no_finding(library, driver_of):
    with (
        Cluster(topics={"orders": 2, "source": 1, "target": 1}) as cluster,
        Client(driver_of(library), cluster.bootstrap_servers) as client,
    ):
        producer = client.producer(idempotent=True)
        producer.send("source", numbered(3))
        producer.send("orders", one_in_each(range(2), "first"))
        first = client.consumer("orders", group="billing")
        first.take(2)
        first.commit()
        second = client.consumer("orders", group="billing")
        share_out(2, first, second)
        producer.send("orders", one_in_each(range(2), "second"))
        for member in first, second:
            member.take(1)
            member.commit()

        for end in "abort", "commit":
            consumer = client.consumer("source", group="copy", transactional_id="copier")
            copier = client.producer(transactional_id="copier", consumer=consumer)
            records = consumer.take(3)
            copier.begin()
            copier.send("target", [Record(value) for value in values(records)])
            copier.send_offset("source", records[-1].offset + 1)
            getattr(copier, end)()
            consumer.close()
        client.read("target", 3, read_committed=True)

        assert cluster.findings() == []
        assert [each.outcome for each in cluster.transaction_history()] == ["aborted", "committed"]
        assert [each.reason for each in cluster.group_history("billing")].count("joined") == 2
