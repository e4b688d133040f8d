"""What the coordinator holds is bounded, and what is idle is forgotten."""

import pytest

from compat_tests.harness.waiting import settled
from tests.txn.producers import RawProducer, new_topic, restart, story_of
from wirebroker.config.settings import Settings
from wirebroker.config.views import TransactionSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.txn.limits import MAX_PARTITION_LIST_BYTES, TransactionLimits
from wirebroker.txn.records import SERDE, to_record
from wirebroker.txn.transaction import TransactionMetadata

REFUSED = ErrorCode.POLICY_VIOLATION
PROMPT_EXPIRY = {
    "transactional.id.expiration.ms": 1,
    "transaction.remove.expired.transaction.cleanup.interval.ms": 10,
}


def test_a_new_id_past_the_limit_is_refused_and_known_ones_go_on(start_broker):
    broker = start_broker({"max.transactional.ids": 3})
    known = RawProducer(broker).started()
    assert RawProducer(broker, "x" * 513).init() == REFUSED  # It counts as three.
    assert RawProducer(broker, "x" * 512).init() == 0

    assert RawProducer(broker).init() == REFUSED
    assert known.init() == 0
    assert broker.output().count("max.transactional.ids (3)") == 1


def test_partitions_past_the_limit_are_refused_until_a_transaction_ends(start_broker):
    broker = start_broker({"max.partitions.in.transactions": 3})
    topic = new_topic(broker, partitions=2)
    first, second = RawProducer(broker).started(), RawProducer(broker).started()
    assert first.add(topic, 0, 1) == 0

    assert second.add(topic, 0, 1) == REFUSED
    assert second.add(topic, 0) == first.add(topic, 1) == 0
    assert first.end(committed=True) == 0
    settled(lambda: second.add(topic, 1) == 0)


def test_the_longest_list_of_partitions_that_is_allowed_can_be_stored():
    limits = TransactionLimits(Settings({}).view(TransactionSettings))
    producer = ProducerIdAndEpoch(1, 0)
    empty = TransactionMetadata(producer, timeout_ms=1, updated_ms=0)
    partitions = [TopicPartition(f"{number:0249}", 0) for number in range(2025)]
    longest = empty.prepare_add_partitions(producer, partitions[:-1], 0, 0)

    limits.check_growth(empty, longest)
    with pytest.raises(ApiError, match="Split the transaction"):
        limits.check_growth(longest, longest.prepare_add_partitions(producer, partitions, 0, 0))
    _, value = SERDE.encode(to_record("id", longest.prepare_fence(0)))
    assert len(value) < MAX_PARTITION_LIST_BYTES + 100


@pytest.mark.slow
def test_an_idle_id_expires_for_good_and_makes_room_but_an_open_one_stays(start_broker):
    broker = start_broker({"max.transactional.ids": 2})
    topic, idle, busy = new_topic(broker), RawProducer(broker), RawProducer(broker)
    idle.started()
    busy.started().write(topic, b"open")

    broker.overrides |= PROMPT_EXPIRY
    restart(broker)
    settled(lambda: idle.end(committed=True) == ErrorCode.INVALID_PRODUCER_ID_MAPPING)
    broker.overrides = {"max.transactional.ids": 2}
    restart(broker)

    assert idle.end(committed=True) == ErrorCode.INVALID_PRODUCER_ID_MAPPING
    assert busy.end(committed=True) == 0
    assert story_of(broker, topic) == [b"open", "commit"]
    forgotten_id = idle.identity[0]
    assert idle.init(idle.identity) == 0
    assert idle.identity[0] != forgotten_id
    assert RawProducer(broker).init() == REFUSED
