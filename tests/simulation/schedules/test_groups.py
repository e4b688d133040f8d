"""A group's members and offsets move with its partition of __consumer_offsets."""

import pytest
import trio

from tests.support.simulator.ledger import ABORT, COMMIT
from tests.support.simulator.scene import MIN_ISR_2, PATIENT, A, B, C, D, schedule
from tests.support.simulator.transacting import (
    GROUP,
    Transactor,
    call_group_coordinator,
    commit_offset,
    stable_offset,
)
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import heartbeat, join_group, sync_group
from wirebroker.protocol.topics import OFFSETS_TOPIC


async def with_an_offset(scene):
    await scene.create([C, D])
    await scene.write(b"data")
    await scene.create([A, B, C], MIN_ISR_2, OFFSETS_TOPIC)
    assert await commit_offset(scene, 1) == 0


def join_request():
    protocols = [join_group.JoinGroupRequestProtocol("range", b"")]
    return join_group.Request(GROUP, 30_000, 30_000, "", None, "plain", protocols)


@pytest.mark.parametrize("fault", ["stop", "cut_power"])
@schedule()
async def test_a_group_keeps_its_members_and_offsets_under_the_next_coordinator(scene, fault):
    await with_an_offset(scene)
    joined = await call_group_coordinator(scene, join_request(), 3)
    generation, member_id = joined.generation_id, joined.member_id
    shares = [sync_group.SyncGroupRequestAssignment(member_id, b"everything")]
    sync = sync_group.Request(GROUP, generation, member_id, assignments=shares)
    assert (await call_group_coordinator(scene, sync, 3)).error_code == 0
    assert await commit_offset(scene, 2, generation, member_id) == 0

    await getattr(scene.cluster, fault)(A)
    await scene.until_led_by(B, OFFSETS_TOPIC)

    assert await scene.client.find_coordinator(B, GROUP, 0) == B
    assert await stable_offset(scene) == (0, 2)
    beat = await call_group_coordinator(scene, heartbeat.Request(GROUP, generation, member_id))
    assert beat.error_code == 0
    assert await commit_offset(scene, 9, generation - 1, member_id) == ErrorCode.ILLEGAL_GENERATION
    assert await commit_offset(scene, 3, generation, member_id) == 0


@schedule(PATIENT)
async def test_an_offset_that_was_not_replicated_is_never_seen(scene):
    await with_an_offset(scene)
    end_offset = scene.replica(A, OFFSETS_TOPIC).log.end_offset
    scene.network.cut(A, B)
    committing = scene.begin(commit_offset(scene, 2))
    await scene.until(lambda: scene.replica(A, OFFSETS_TOPIC).log.end_offset > end_offset)
    reading = scene.begin(stable_offset(scene))
    await trio.sleep(0.1)

    await scene.move_lead(B, OFFSETS_TOPIC)

    assert await committing.outcome() == ErrorCode.NOT_COORDINATOR
    assert await reading.outcome() == (ErrorCode.NOT_COORDINATOR, -1)
    scene.network.mend(A, B)
    assert await stable_offset(scene) == (0, 1)
    await scene.move_lead(A, OFFSETS_TOPIC)
    assert await stable_offset(scene) == (0, 1)


@schedule()
async def test_a_coordinator_that_is_cut_off_takes_no_offset(scene):
    await with_an_offset(scene)
    scene.cluster.isolate(A)
    await scene.until_led_by(B, OFFSETS_TOPIC)
    assert await commit_offset(scene, 2) == 0
    assert scene.replica(A, OFFSETS_TOPIC).is_leader

    assert await commit_offset(scene, 9, to=A) == ErrorCode.COORDINATOR_NOT_AVAILABLE

    scene.cluster.heal()
    await scene.until(lambda: scene.is_level(OFFSETS_TOPIC))
    await scene.move_lead(A, OFFSETS_TOPIC)
    assert await stable_offset(scene) == (0, 2)


@pytest.mark.parametrize("bumps", [False, True], ids=["old", "kip890"])
@pytest.mark.parametrize(("outcome", "offset"), [(COMMIT, 2), (ABORT, 1)])
@schedule()
async def test_rebalance_finds_offsets_still_pending_after_both_coordinators_move(
    scene, bumps, outcome, offset
):
    await with_an_offset(scene)
    producer = await Transactor.coordinated_on(scene, [A, C, D], bumps=bumps)
    await producer.write_offset(2)

    await scene.cluster.crash(A)
    await scene.until_led_by(B, OFFSETS_TOPIC)

    assert await stable_offset(scene) == (ErrorCode.UNSTABLE_OFFSET_COMMIT, -1)
    assert await producer.end(outcome) == 0
    await trio.sleep(0.1)
    assert await stable_offset(scene) == (0, offset)
