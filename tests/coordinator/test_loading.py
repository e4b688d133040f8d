"""Loading a shard from a log that holds something it should not."""

from compat_tests.harness.waiting import settled
from tests.support.batches import batch
from tests.support.client import Client
from wirebroker.protocol import codec
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import find_coordinator, init_producer_id, transaction_records

ONE_SHARD = {"transaction.state.log.num.partitions": 1}
STATE = "__transaction_state"


def init(client):
    client.call(find_coordinator.Request(key_type=1, coordinator_keys=["billing"]))
    return client.call(init_producer_id.Request("billing", 60_000))


def test_a_record_that_makes_no_sense_is_skipped(start_broker):
    broker = start_broker(ONE_SHARD)
    key = bytes(2) + codec.encode(transaction_records.TransactionLogKey("other"), 0)
    value = bytes(2) + codec.encode(
        transaction_records.TransactionLogValue(transaction_status=99), 0
    )
    with Client(broker, "__admin_client") as client:
        first = init(client)
        assert client.produce(STATE, batch(value, b"?", keys=[key, b"?"])).error_code == 0
    broker.stop()

    with Client(broker.start()) as client:
        again = init(client)
    assert (again.producer_id, again.producer_epoch) == (first.producer_id, 1)
    assert broker.output().count("Skipping offset") == 2


def test_a_damaged_shard_names_a_remedy_that_works(start_broker):
    broker = start_broker(ONE_SHARD)
    with Client(broker) as client:
        first = init(client)
        init(client)
    broker.stop()
    directory = broker.log_dir / f"{STATE}-0"
    segment = directory / "00000000000000000000.log"
    segment.write_bytes(segment.read_bytes()[:-1] + b"\xff")

    with Client(broker.start()) as client:
        assert init(client).error_code == ErrorCode.NOT_COORDINATOR
    settled(lambda: f"delete {directory}/recovery-checkpoint" in broker.output())
    broker.stop()
    (directory / "recovery-checkpoint").unlink()

    with Client(broker.start()) as client:
        assert init(client).producer_id == first.producer_id
