"""A transaction ends one way, whichever of its coordinator and its leaders goes meanwhile."""

import pytest
import trio

from tests.support.simulator.ledger import ABORT, COMMIT
from tests.support.simulator.scene import PATIENT, TOPIC, A, B, C, D, schedule
from tests.support.simulator.transacting import Transactor
from wirebroker.metadata.image import NO_LEADER
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import add_partitions_to_txn, write_txn_markers
from wirebroker.protocol.topics import TRANSACTIONS_TOPIC

OTHER = "other"
both_protocols = pytest.mark.parametrize("bumps", [False, True], ids=["old", "kip890"])
both_outcomes = pytest.mark.parametrize("outcome", [COMMIT, ABORT])


async def open_transaction(scene, **options):
    """A coordinates it and B is next in line. C leads its partition."""
    await scene.create([C, D])
    producer = await Transactor.coordinated_on(scene, [A, B, D], **options)
    await producer.write(b"data")
    return producer


async def lose_the_coordinator(scene):
    await scene.cluster.crash(A)
    await scene.until_led_by(B, TRANSACTIONS_TOPIC)


async def story_of(scene, topic=TOPIC):
    """The values and markers in a partition, once it has no transaction open."""
    await scene.until(lambda: scene.is_level(topic))
    return await scene.values(scene.state(topic).leader, topic)


@both_protocols
@both_outcomes
@schedule()
async def test_a_transaction_in_flight_goes_on_under_the_next_coordinator(scene, bumps, outcome):
    await scene.create([C, D], topic=OTHER)
    producer = await open_transaction(scene, bumps=bumps)

    await lose_the_coordinator(scene)

    assert scene.replica(C).last_stable_offset == 0
    await producer.write(b"more", topic=OTHER)
    assert await producer.end(outcome) == 0
    assert await story_of(scene) == [b"data", outcome]
    assert await story_of(scene, OTHER) == [b"more", outcome]


@both_protocols
@schedule()
async def test_a_transaction_in_flight_stays_open_under_the_next_leader(scene, bumps):
    producer = await open_transaction(scene, bumps=bumps)

    await scene.cluster.stop(C)

    assert await producer.produce(b"more") == 0
    assert (await scene.client.list_offset(D, TOPIC, isolation_level=1)).offset == 0
    assert await producer.end(ABORT) == 0
    await scene.cluster.start(C)
    assert await story_of(scene) == [b"data", b"more", ABORT]
    for each in (C, D):
        (aborted,) = (await scene.client.fetch(each, TOPIC, isolation_level=1)).aborted_transactions
        assert (aborted.producer_id, aborted.first_offset) == (producer.identity[0], 0)


@both_protocols
@both_outcomes
@schedule()
async def test_coordinator_dies_after_its_prepare_record_and_one_marker(scene, bumps, outcome):
    await scene.create([D, C], topic=OTHER)
    producer = await open_transaction(scene, bumps=bumps)
    await producer.write(b"more", topic=OTHER)
    trap = scene.network.hold(write_txn_markers.Request, source=A, target=C)
    scene.begin(producer.end(outcome))
    await trap.caught()
    assert await story_of(scene, OTHER) == [b"more", outcome]
    assert await scene.values(C) == [b"data"]

    await lose_the_coordinator(scene)

    assert await story_of(scene) == [b"data", outcome]
    assert await story_of(scene, OTHER) == [b"more", outcome, outcome]


@both_protocols
@schedule()
async def test_an_older_coordinators_marker_is_fenced(scene, bumps):
    producer = await open_transaction(scene, bumps=bumps)
    trap = scene.network.hold(write_txn_markers.Request, source=A, count=1)
    assert await producer.end(COMMIT) == 0
    await trap.caught()
    await lose_the_coordinator(scene)
    assert await story_of(scene) == [b"data", COMMIT]
    await trio.sleep(0.1)
    await producer.write(b"to be aborted")

    late = await scene.release_for_reply(trap)

    # Under version 2 the marker's producer epoch is spent as well, and that is checked first.
    fenced = ErrorCode.INVALID_PRODUCER_EPOCH if bumps else ErrorCode.TRANSACTION_COORDINATOR_FENCED
    assert late.markers[0].topics[0].partitions[0].error_code == fenced
    assert await producer.end(ABORT) == 0
    assert await story_of(scene) == [b"data", COMMIT, b"to be aborted", ABORT]


@schedule(PATIENT)
async def test_no_marker_leaves_before_its_prepare_record_is_committed(scene):
    producer = await open_transaction(scene)
    prepared_at = scene.replica(A, TRANSACTIONS_TOPIC).log.end_offset
    scene.network.cut(A, B)
    committing = scene.begin(producer.end(COMMIT))
    await scene.stays(lambda: not scene.requests(write_txn_markers.Request), for_s=1)
    assert scene.replica(A, TRANSACTIONS_TOPIC).log.end_offset == prepared_at + 1
    assert not committing.is_done

    await lose_the_coordinator(scene)

    assert await producer.end(ABORT) == 0
    assert await story_of(scene) == [b"data", ABORT]


@schedule({"transaction.abort.timed.out.transaction.cleanup.interval.ms": 100})
async def test_a_time_out_runs_on_under_the_next_coordinator(scene):
    producer = await open_transaction(scene, timeout_ms=6000)
    begun_at = trio.current_time()

    await lose_the_coordinator(scene)

    await scene.until(lambda: scene.replica(C).log.end_offset == 2)
    assert 5.9 < trio.current_time() - begun_at < 6.2
    assert await story_of(scene) == [b"data", ABORT]
    assert await producer.end(COMMIT) == ErrorCode.PRODUCER_FENCED


async def load_a_commit_whose_partition_has_no_leader(scene):
    await scene.create([D], topic=OTHER)
    await scene.create([C])
    producer = await Transactor.coordinated_on(scene, [A, B, D])
    await producer.write(b"data")
    await producer.write(b"more", topic=OTHER)
    await scene.cluster.stop(C)
    assert await producer.end(COMMIT) == 0
    await lose_the_coordinator(scene)
    await trio.sleep(5)
    assert scene.state().leader == NO_LEADER
    assert await producer.add(OTHER) == ErrorCode.CONCURRENT_TRANSACTIONS
    return producer


@schedule()
async def test_marker_without_a_leader_waits_for_one(scene):
    await load_a_commit_whose_partition_has_no_leader(scene)

    await scene.cluster.start(C)

    assert await story_of(scene) == [b"data", COMMIT]


@schedule()
async def test_marker_without_a_leader_is_skipped_once_its_topic_is_deleted(scene):
    producer = await load_a_commit_whose_partition_has_no_leader(scene)

    await scene.delete()
    scene.ledger.forfeit(TOPIC, [0])

    await trio.sleep(1.1)
    await producer.write(b"next", topic=OTHER)
    assert await producer.end(ABORT) == 0


@schedule(PATIENT)
async def test_a_marker_that_dies_with_its_leader_is_sent_to_the_next(scene):
    producer = await open_transaction(scene)
    scene.network.cut(C, D)
    assert await producer.end(COMMIT) == 0
    await scene.until(lambda: scene.replica(C).log.end_offset == 2)
    assert scene.replica(D).log.end_offset == 1

    await scene.move_lead(D)
    scene.network.mend(C, D)

    assert await story_of(scene) == [b"data", COMMIT]


@schedule()
async def test_late_write_is_refused_when_a_marker_overtakes_the_coordinators_answer(scene):
    await scene.create([C, D])
    producer = await Transactor.coordinated_on(scene, [A, B])
    assert await producer.add() == 0
    trap = scene.network.hold(add_partitions_to_txn.Request, source=C, replies=True)
    writing = scene.begin(producer.produce(b"late"))
    (answer,) = (await trap.caught()).response.results_by_transaction[0].topic_results
    assert answer.results_by_partition[0].partition_error_code == 0
    assert await producer.end(ABORT) == 0
    await scene.until(lambda: scene.replica(C).log.end_offset == 1)

    trap.release()

    assert await writing.outcome() == ErrorCode.INVALID_TXN_STATE
    await scene.write(b"plain")
    assert await story_of(scene) == [ABORT, b"plain"]


@both_protocols
@schedule()
async def test_zombie_is_fenced_by_the_next_coordinator(scene, bumps):
    zombie = await open_transaction(scene, bumps=bumps)
    await lose_the_coordinator(scene)
    successor = Transactor(scene, bumps=bumps)
    markers = scene.network.hold(write_txn_markers.Request)

    assert await successor.init() == ErrorCode.CONCURRENT_TRANSACTIONS

    markers.release()
    assert await story_of(scene) == [b"data", ABORT]
    assert await successor.init() == 0
    await scene.move_lead(D)
    assert await zombie.produce(b"undead") == ErrorCode.INVALID_PRODUCER_EPOCH
    assert await zombie.end(COMMIT) == ErrorCode.PRODUCER_FENCED


@schedule()
async def test_repeated_bump_gets_the_same_epoch_from_the_next_coordinator(scene):
    await scene.create([C, D])
    producer = await Transactor.coordinated_on(scene, [A, B, D])
    producer_id, epoch = before = producer.identity
    assert await producer.init(before) == 0
    assert producer.identity == (producer_id, epoch + 1)

    await lose_the_coordinator(scene)

    assert await producer.init(before) == 0
    assert producer.identity == (producer_id, epoch + 1)
    await producer.write(b"data")
    assert await producer.end(COMMIT) == 0


@schedule()
async def test_late_end_txn_is_told_from_a_true_retry_by_the_next_coordinator(scene):
    producer = await open_transaction(scene, bumps=True)
    retrier = Transactor(scene, bumps=True)
    first = retrier.identity = producer.identity
    assert await producer.end(COMMIT) == 0
    assert await story_of(scene) == [b"data", COMMIT]
    await lose_the_coordinator(scene)

    assert await retrier.end(COMMIT) == 0
    assert retrier.identity == producer.identity

    await producer.write(b"next")
    retrier.identity = first
    assert await retrier.end(COMMIT) == ErrorCode.PRODUCER_FENCED
    assert await producer.end(ABORT) == 0
    assert await story_of(scene) == [b"data", COMMIT, b"next", ABORT]
