"""A clean stop with so many logs that they share their fsyncs."""

from tests.support.batches import batch
from tests.support.fake_disk import Fault
from tests.support.simulator.scene import A, B, schedule

PARTITIONS = range(200)


async def write_to_each(scene):
    await scene.create([B])
    await scene.write(b"elsewhere")
    await scene.client.create_topic("wide", [[A]] * len(PARTITIONS))
    for each in PARTITIONS:
        assert (await scene.client.produce(A, "wide", batch(b"v"), each)).error_code == 0
    return scene.cluster.hosts[A].disk


def syncs_in(operations):
    return [name for name, _ in operations if name.startswith("sync")]


@schedule()
async def test_a_few_syncs_make_every_log_and_its_checkpoint_durable(scene):
    disk = await write_to_each(scene)
    disk.operations.clear()

    await scene.cluster.stop(A)

    assert len(syncs_in(disk.operations)) < 20
    disk.restart(power_cut=True)
    await scene.cluster.start(A)
    logs = [scene.cluster.replica(A, "wide", each).log for each in PARTITIONS]
    assert {(log.end_offset, log.recovery_point) for log in logs} == {(1, 1)}


@schedule()
async def test_no_checkpoint_is_written_after_a_failed_sync(scene):
    disk = await write_to_each(scene)
    sync = disk.sync_file_system

    def fail_once(path):
        del disk.sync_file_system
        disk.fault = Fault.FAILED_SYNC
        sync(path)

    disk.sync_file_system = fail_once

    await scene.cluster.stop(A)

    assert not [path for path in scene.files(A) if "wide" in path and "recovery-checkpoint" in path]
