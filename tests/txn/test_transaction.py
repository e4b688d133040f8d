"""Any sequence of steps, from a first epoch or from nearly the last, keeps the promises."""

from itertools import count

from hypothesis import given
from hypothesis import strategies as st

from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.txn.records import SERDE, from_record, to_record
from wirebroker.txn.transaction import (
    MAX_PRODUCER_EPOCH,
    NO_PRODUCER_ID_AND_EPOCH,
    TransactionMetadata,
    TransactionState,
)

STEPS = ["start", "bump", "add", "commit", "abort", "commit2", "abort2", "time out", "mark"]


def take(step, transaction, producer, new_id):
    match step:
        case "start" | "bump":
            return transaction.prepare_init(
                producer if step == "bump" else NO_PRODUCER_ID_AND_EPOCH, 1, 0, new_id
            )
        case "add":
            return transaction.prepare_add_partitions(producer, [TopicPartition("t", 0)], 0, 0)
        case "commit" | "abort":
            return transaction.prepare_end(producer, step == "commit", 0)
        case "commit2" | "abort2":
            return transaction.prepare_end_with_bump(producer, step == "commit2", 0, new_id)
        case "time out" if transaction.state is TransactionState.ONGOING:
            return transaction.prepare_fence(0)
        case "mark" if transaction.is_prepared:
            return transaction.prepare_complete(0, new_id)
    return transaction


@given(
    st.sampled_from([0, MAX_PRODUCER_EPOCH - 2, MAX_PRODUCER_EPOCH]),
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 2)), min_size=30, max_size=80),
)
def test_epochs_only_rise_outcomes_stand_and_records_lose_nothing(epoch, steps):
    before, new_id = TransactionMetadata(ProducerIdAndEpoch(0, epoch), 1, 0), count(1).__next__
    issued = [before.producer] * 3
    for step, age in steps:
        try:
            after = take(step, before, issued[-1 - age], new_id)
        except ApiError:
            continue

        assert after.producer >= before.producer
        assert after.producer.epoch <= MAX_PRODUCER_EPOCH + after.is_prepared
        if before.is_prepared and after != before:
            assert after.state.name == before.state.name.replace("PREPARE", "COMPLETE")
        elif before.state is TransactionState.ONGOING:
            assert after.partitions == before.partitions
        stored = SERDE.decode(*SERDE.encode(to_record("id", after)))
        assert from_record(stored) == ("id", after)
        if not after.is_prepared and after.producer != issued[-1]:
            issued.append(after.producer)
        before = after


def test_a_bump_of_the_last_epoch_brings_one_new_id_however_often_it_is_repeated():
    spent, new_id = ProducerIdAndEpoch(0, MAX_PRODUCER_EPOCH), count(1).__next__
    transaction = TransactionMetadata(spent, 1, 0)
    for _ in range(3):
        transaction = transaction.prepare_init(spent, 1, 0, new_id)
        assert transaction.producer == (1, 0)
