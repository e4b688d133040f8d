"""A producer that never hears of its write sends it again."""

import pytest

from compat_tests.clients.catalog import CONFLUENT_KAFKA, Can, case, each_library
from compat_tests.clients.records import Record, values
from compat_tests.harness.proxy_row import ProxyRow

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def proxy(pytestconfig):
    with ProxyRow(pytestconfig.getoption("brokers")) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def broker(new_broker, proxy):
    broker = new_broker({"advertised.listeners": f"PLAINTEXT://127.0.0.1:{proxy.port}"}).start()
    proxy.lead_to(broker.addresses.values())
    return broker


@pytest.fixture
def bootstrap(broker, proxy):
    return f"127.0.0.1:{proxy.port}"


def send_three_and_lose_the_second_reply(producer, topic, proxy, meanwhile):
    producer.send(topic, [Record(b"first")])
    proxy.lose_next_produce_reply(meanwhile)
    return [producer.send(topic, [Record(value)])[0] for value in (b"retried", b"last")]


@pytest.mark.parametrize("library", [case(CONFLUENT_KAFKA)])
def test_without_idempotence_a_retry_is_stored_twice(client, witness, proxy):
    topic = witness.new_topic()

    send_three_and_lose_the_second_reply(client.producer(), topic, proxy, lambda: None)

    assert values(witness.read(topic, 4)) == [b"first", b"retried", b"retried", b"last"]


@each_library(Can.IDEMPOTENCE)
@pytest.mark.parametrize("interruption", ["none", "kill"])
def test_an_idempotent_retry_is_stored_once(client, witness, proxy, broker, interruption):
    topic = witness.new_topic()
    producer = client.producer(idempotent=True)
    losses = []

    def meanwhile():
        if interruption == "kill":
            broker.kill()
            broker.start()
        losses.append(interruption)

    offsets = send_three_and_lose_the_second_reply(producer, topic, proxy, meanwhile)

    assert losses == [interruption]
    assert offsets == [1, 2]
    assert values(witness.read(topic, 3)) == [b"first", b"retried", b"last"]
