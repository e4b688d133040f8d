"""Rolling and retention, as a client of a real broker sees them."""

import time

import pytest

from compat_tests.harness.waiting import settled
from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_records

pytestmark = pytest.mark.slow

QUICK_CHECKS = {"log.retention.check.interval.ms": 20}
HOUR_MS = 3_600_000
VALUE = b"x" * 100
BATCH_BYTES = len(batch(VALUE))
ONE_BATCH_A_SEGMENT = {"internal.segment.bytes": BATCH_BYTES}


def hours_ago(hours):
    return int(time.time() * 1000) - hours * HOUR_MS


def segments_of(broker, topic):
    return sorted(int(path.stem) for path in (broker.log_dir / f"{topic}-0").glob("*.log"))


def start_of(client, topic):
    return client.list_offset(topic, -2).offset


def delete_before(client, topic, offset):
    asked = delete_records.DeleteRecordsTopic(
        topic, [delete_records.DeleteRecordsPartition(0, offset)]
    )
    return client.call(delete_records.Request([asked])).topics[0].partitions[0]


def await_a_full_check(client):
    """Logs are checked in the order of their creation, so the newest is the last to be."""
    witness = client.create_topic(configs={"retention.ms": 1})
    client.produce(witness, batch(VALUE, timestamps=[1]))
    settled(lambda: start_of(client, witness) == 1)


@pytest.fixture
def broker(start_broker):
    return start_broker(QUICK_CHECKS)


def test_a_segment_rolls_before_it_would_outgrow_its_size(broker, client):
    topic = client.create_topic(configs={"internal.segment.bytes": 3 * BATCH_BYTES - 1})
    for _ in range(5):
        client.produce(topic, batch(VALUE))
    assert segments_of(broker, topic) == [0, 2, 4]
    assert client.produce(topic, batch(*[VALUE] * 9)).error_code == ErrorCode.RECORD_LIST_TOO_LARGE


def test_a_segment_rolls_once_its_records_span_segment_ms(broker, client):
    topic = client.create_topic(configs={"segment.ms": 2 * HOUR_MS + 60_000})
    for hours in (6, 5, 4, 3, 2):
        client.produce(topic, batch(VALUE, timestamps=[hours_ago(hours)]))
    assert segments_of(broker, topic) == [0, 3]


def test_a_segment_rolls_when_its_index_is_full(broker, client):
    topic = client.create_topic(configs={"index.interval.bytes": 0, "segment.index.bytes": 24})
    for _ in range(7):
        client.produce(topic, batch(VALUE))
    assert segments_of(broker, topic) == [0, 3, 6]


def test_retention_overtakes_a_reader_by_whole_segments_oldest_first(broker, client):
    topic = client.create_topic(configs={"retention.ms": HOUR_MS, **ONE_BATCH_A_SEGMENT})
    for hours in (3, 2, 0, 5, 0):
        client.produce(topic, batch(VALUE, timestamps=[hours_ago(hours)]))

    await_a_full_check(client)

    assert segments_of(broker, topic) == [2, 3, 4]  # 3 is old, but behind one that is not.
    assert client.fetch(topic, 1).error_code == ErrorCode.OFFSET_OUT_OF_RANGE
    assert values_in(client.fetch(topic, 2).records) == {2: VALUE}


def test_retention_by_size_never_leaves_less_than_retention_bytes(broker, client):
    limit = 2 * BATCH_BYTES + 1
    topic = client.create_topic(configs={"retention.bytes": limit, **ONE_BATCH_A_SEGMENT})
    for _ in range(6):
        client.produce(topic, batch(VALUE))
    await_a_full_check(client)
    assert (start_of(client, topic), segments_of(broker, topic)) == (3, [3, 4, 5])


@pytest.mark.parametrize("configs", [{"retention.ms": -1}, {"cleanup.policy": "compact"}])
def test_old_records_stay_where_the_topic_does_not_delete(client, configs):
    topic = client.create_topic(configs=configs)
    client.produce(topic, batch(VALUE, keys=[b"k"], timestamps=[1]))
    await_a_full_check(client)
    assert values_in(client.fetch(topic).records) == {0: VALUE}


def test_when_everything_expires_the_next_offset_is_not_reused_after_a_kill(broker, client):
    topic = client.create_topic(configs={"retention.ms": 1})
    client.produce(topic, batch(b"a", b"b"))
    settled(lambda: start_of(client, topic) == 2)
    broker.kill()

    with Client(broker.start()) as again:
        assert (start_of(again, topic), again.list_offset(topic).offset) == (2, 2)
        assert again.produce(topic, batch(b"c")).base_offset == 2


def test_a_producer_outlives_its_expired_records_and_a_kill(broker, client):
    topic = client.create_topic(configs={"retention.ms": 1})
    sent = batch(b"a", b"b", producer=(7, 0))
    client.produce(topic, sent)
    settled(lambda: segments_of(broker, topic) == [2])
    broker.kill()

    with Client(broker.start()) as again:
        assert again.produce(topic, sent).base_offset == 0
        gap = again.produce(topic, batch(b"c", producer=(7, 0), sequence=3))
        assert gap.error_code == ErrorCode.OUT_OF_ORDER_SEQUENCE_NUMBER


def test_delete_records_is_durable_before_its_reply(broker, client):
    topic = client.create_topic()
    client.produce(topic, batch(b"a", b"b", b"c"))
    assert delete_before(client, topic, 2).low_watermark == 2
    broker.kill()

    with Client(broker.start()) as again:
        assert start_of(again, topic) == 2
        assert again.fetch(topic, 1).error_code == ErrorCode.OFFSET_OUT_OF_RANGE


def test_segments_that_the_log_start_has_passed_leave_no_file_behind(broker, client):
    topic = client.create_topic(configs=ONE_BATCH_A_SEGMENT)
    for _ in range(4):
        client.produce(topic, batch(VALUE))
    delete_before(client, topic, 3)
    await_a_full_check(client)
    files = (broker.log_dir / f"{topic}-0").glob("0*")
    assert min(int(path.stem) for path in files) == 3
