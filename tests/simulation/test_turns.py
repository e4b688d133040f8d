"""A turn of a busy loop is long, so a request must not give one up for each thing it looks at."""

import pytest
import trio

from tests.support.simulator.stage import simulate
from wirebroker.metadata.image import TOPIC_RESOURCE
from wirebroker.protocol.messages import describe_configs, list_groups, list_transactions
from wirebroker.protocol.topics import OFFSETS_TOPIC

GROUP_KEY, TRANSACTION_KEY = 0, 1
DESCRIBED = describe_configs.DescribeConfigsResource(TOPIC_RESOURCE, OFFSETS_TOPIC, None)


class TurnCounter(trio.abc.Instrument):
    turns = 0

    def before_io_wait(self, timeout):
        self.turns += 1


def turns_taken(make_request, count):
    async def story(cluster):
        client = cluster.client()
        for key_type in (GROUP_KEY, TRANSACTION_KEY):
            await client.find_coordinator(1, "any", key_type)
        await trio.sleep(0.1)
        trio.lowlevel.add_instrument(counter := TurnCounter())
        reply = await client.call(1, make_request(count))
        assert not any(each.error_code for each in getattr(reply, "results", [reply]))
        return counter.turns

    settings = {
        "offsets.topic.num.partitions": count,
        "transaction.state.log.num.partitions": count,
    }
    return simulate(story, brokers=1, settings=settings)


@pytest.mark.parametrize(
    "make_request",
    [
        pytest.param(lambda _: list_groups.Request(), id="ListGroups"),
        pytest.param(lambda _: list_transactions.Request(), id="ListTransactions"),
        pytest.param(lambda n: describe_configs.Request([DESCRIBED] * n), id="DescribeConfigs"),
    ],
)
def test_fifty_quick_looks_take_about_as_many_turns_as_one(make_request):
    assert turns_taken(make_request, 50) < turns_taken(make_request, 1) + 10
