"""The controller's work is finished by its successor, and data does not wait for either."""

import pytest
import trio

from tests.support.simulator.client import topic_request
from tests.support.simulator.ledger import COMMIT
from tests.support.simulator.scene import MIN_ISR_2, TOPIC, A, B, C, D, records, schedule
from tests.support.simulator.transacting import Transactor, stable_offset
from wirebroker.api.large_requests import SLICE_SIZE
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.metadata.image import PartitionState
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import incremental_alter_configs as configs
from wirebroker.protocol.messages import list_partition_reassignments
from wirebroker.protocol.topics import OFFSETS_TOPIC

GROUP = ConfigResourceType.GROUP


def has_on_disk(scene, node_id, value):
    return any(value in content for content in scene.files(node_id).values())


async def begin_moving_from_a_to_c(scene):
    await scene.create([A, B])
    await scene.write(b"before the move")
    scene.network.cut(A, C)
    assert await scene.reassign([B, C]) == 0
    assert (scene.state().adding, scene.state().removing) == ((C,), (A,))


async def check_that_the_move_ends(scene):
    await scene.until(lambda: not scene.state().is_reassigning)
    assert (scene.state().replicas, scene.state().leader, scene.isr()) == ((B, C), B, {B, C})
    await scene.until(lambda: not has_on_disk(scene, A, b"before the move"))


async def replace_the_controller(scene):
    term = scene.registry.controller_epoch
    await scene.cluster.crash(D)
    await scene.until(lambda: scene.registry.controller_epoch > term)
    await scene.cluster.start(D)


@pytest.mark.parametrize("fault", ["stop", "crash"])
@schedule()
async def test_a_topic_deleted_while_a_broker_is_down_leaves_its_disk(scene, fault):
    await scene.create([A, B], topic="spared")
    await scene.write(b"spared", topic="spared")
    await scene.create([A, B])
    await scene.write(b"doomed")
    await getattr(scene.cluster, fault)(B)
    await scene.delete()
    scene.ledger.forfeit(TOPIC, [0])
    await replace_the_controller(scene)
    assert has_on_disk(scene, B, b"doomed")

    await scene.cluster.start(B)

    await scene.until(lambda: not any(has_on_disk(scene, each, b"doomed") for each in (A, B)))
    assert scene.replica(B) is None


@pytest.mark.parametrize("absence", ["stopped", "crashed", "cut off"])
@schedule()
async def test_a_topic_made_again_while_a_broker_is_away_inherits_nothing(scene, absence):
    cluster = scene.cluster
    await scene.create([A, B])
    await scene.write(b"doomed")
    if absence == "cut off":
        cluster.isolate(B, from_registry=False)
    else:
        await (cluster.stop if absence == "stopped" else cluster.crash)(B)
    await scene.delete()
    scene.ledger.forfeit(TOPIC, [0])
    await scene.create([A, B])
    # The same offset under the same leader epoch, so only the topic's id tells them apart.
    await scene.write(b"reborn")
    assert scene.state().leader_epoch == 0
    assert has_on_disk(scene, B, b"doomed")

    cluster.heal()
    if not cluster.is_running(B):
        await cluster.start(B)

    await scene.until(scene.is_level)
    assert await scene.values(B) == [b"reborn"]
    await scene.until(lambda: not has_on_disk(scene, B, b"doomed"))


@schedule()
async def test_a_reassignment_is_finished_by_the_next_controller(scene):
    await begin_moving_from_a_to_c(scene)

    await replace_the_controller(scene)

    (listed,) = (await scene.client.admin(list_partition_reassignments.Request())).topics
    assert list(listed.partitions[0].adding_replicas) == [C]
    await scene.write(b"during the move")
    scene.network.mend(A, C)
    await check_that_the_move_ends(scene)


@schedule()
async def test_a_reassignment_is_cancelled_by_the_next_controller(scene):
    await begin_moving_from_a_to_c(scene)
    await replace_the_controller(scene)

    assert await scene.reassign(None) == 0

    assert (set(scene.state().replicas), scene.state().leader) == ({A, B}, A)
    scene.network.mend(A, C)
    await scene.until(lambda: scene.replica(C) is None)


@pytest.mark.parametrize("kept", [0, 1], ids=["lost", "kept"])
@schedule()
async def test_a_reassignment_ends_though_its_last_commit_is_in_doubt(scene, kept):
    await begin_moving_from_a_to_c(scene)
    term = scene.registry.controller_epoch
    scene.registry.spoil_commit(kept, lambda changes: isinstance(changes[0], PartitionState))

    scene.network.mend(A, C)

    await check_that_the_move_ends(scene)
    await scene.until(lambda: scene.registry.controller_epoch == term + 1)


@schedule()
async def test_a_broker_that_was_down_for_a_reassignment_gives_up_its_copy(scene):
    await begin_moving_from_a_to_c(scene)
    await scene.cluster.crash(A)
    await scene.until(lambda: not scene.state().is_reassigning)
    assert has_on_disk(scene, A, b"before the move")

    await scene.cluster.start(A)

    await check_that_the_move_ends(scene)


@schedule()
async def test_an_election_that_is_stored_in_part_is_finished_by_the_next_controller(scene):
    topics = ["one", "two", "three", "four"]
    for topic in topics:
        await scene.create([A, B], topic=topic)
        await scene.write(b"first", topic=topic)
    term = scene.registry.controller_epoch
    scene.registry.spoil_commit(0.4, lambda changes: isinstance(changes[0], PartitionState))

    await scene.cluster.crash(A)

    await scene.until(lambda: scene.state("one").leader == B)
    assert [scene.state(topic).leader for topic in topics] == [B, B, A, A]
    await scene.until_led_by(B, "four")
    assert scene.registry.controller_epoch == term + 1


@schedule()
async def test_a_large_request_reports_the_slices_that_were_stored_before_one_failed(scene):
    await scene.create([A])
    await scene.write(b"first")
    names = [f"g{number}" for number in range(2 * SLICE_SIZE + 1)]
    edit = [configs.AlterableConfig("consumer.session.timeout.ms", value="50000")]
    request = configs.Request([configs.AlterConfigsResource(GROUP, name, edit) for name in names])
    scene.registry.spoil_commit(0, lambda changes: names[SLICE_SIZE] in changes[0])

    response = await scene.client.call(await scene.controller(), request)

    codes = [each.error_code for each in response.responses]
    assert codes == [0] * SLICE_SIZE + [ErrorCode.NOT_CONTROLLER] * (SLICE_SIZE + 1)
    stored = [name for name in names if scene.registry.image.overrides(GROUP, name)]
    assert stored == names[:SLICE_SIZE]


@schedule()
async def test_data_offsets_and_transactions_flow_while_the_registry_is_away(scene):
    await scene.create([A, B, C], MIN_ISR_2)
    await scene.create([B, C, A], MIN_ISR_2, OFFSETS_TOPIC)
    await Transactor.coordinated_on(scene, [C, A, B])
    scene.registry.go_down()
    await trio.sleep(10)
    assert scene.cluster.controller_id is None

    await scene.write(b"plain")
    producer = Transactor(scene)
    assert await producer.init() == 0
    await producer.write(b"transactional")
    await producer.write_offset(1)
    assert await producer.end(COMMIT) == 0

    await scene.until(scene.is_level)
    assert await scene.values(A) == [b"plain", b"transactional", COMMIT]
    assert await stable_offset(scene) == (0, 1)
    (refused,) = (await scene.client.call(A, topic_request("new", [[A]]))).topics
    assert refused.error_code == ErrorCode.NOT_CONTROLLER
    scene.registry.heal()
    await scene.controller()
    assert scene.state().partition_epoch == 0


@schedule()
async def test_no_isr_shrinks_while_the_registry_is_away(scene):
    await scene.create([A, B, C])
    await scene.write(b"everywhere")
    scene.registry.go_down()
    await scene.cluster.crash(C)

    waiting = scene.begin(scene.send(records(b"not on C")))

    await scene.stays(lambda: not waiting.is_done, for_s=10)
    assert scene.replica(A).pending_isr.keys() == {A, B}
    scene.registry.heal()
    assert (await waiting.outcome()).error_code == 0
    assert scene.isr() == {A, B}
