"""A reply that describes producers or transactions is bounded, however often one is asked for."""

from tests.support.batches import batch
from tests.support.simulator.client import TRANSACTION
from tests.support.simulator.stage import simulate
from wirebroker.api import transactions
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import describe_producers, describe_transactions, init_producer_id


def test_what_does_not_fit_is_refused(monkeypatch):
    async def story(cluster):
        monkeypatch.setattr(transactions.describe_producers, "MAX_PRODUCERS_PER_REPLY", 2)
        monkeypatch.setattr(transactions.describe_transactions, "MAX_PARTITIONS_PER_REPLY", 2)
        client = cluster.client()
        await client.create_topic("t", [[1]])
        await client.find_coordinator(1, "txn", TRANSACTION)
        me = await client.call(1, init_producer_id.Request("txn", 60_000))
        identity = me.producer_id, me.producer_epoch
        sent = batch(b"a", timestamps=[0], producer=identity, transactional=True)
        await client.produce(1, "t", sent, version=12, transactional_id="txn")

        thrice = describe_producers.Request([describe_producers.TopicRequest("t", [0] * 3)])
        producers = (await client.call(1, thrice)).topics[0].partitions
        described = await client.call(1, describe_transactions.Request(["txn"] * 3))
        for entries in (producers, described.transaction_states):
            assert [each.error_code for each in entries] == [0, 0, ErrorCode.POLICY_VIOLATION]

    simulate(story, brokers=1)
