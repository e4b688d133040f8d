"""A wait costs nothing while nothing changes, and nothing once it is over."""

import pytest
import trio
import trio.testing

from wirebroker.client.models import NewRecord
from wirebroker.config.per_broker import settings_of_brokers
from wirebroker.devtools.control.controls import open_controls
from wirebroker.devtools.control.operation import OperationContext
from wirebroker.devtools.control.operations import records
from wirebroker.protocol.errors import ApiError


class Steps(trio.abc.Instrument):
    """Counts how often one task runs."""

    def __init__(self):
        self.task, self.count = None, 0

    def before_task_step(self, task):
        self.count += task is self.task


@pytest.mark.trio
async def test_a_wait_sleeps_through_other_traffic_and_leaves_no_listener(tmp_path):
    given = {"listeners": "PLAINTEXT://localhost:0", "log.dirs": str(tmp_path)}
    steps = Steps()
    trio.lowlevel.add_instrument(steps)
    async with open_controls(settings_of_brokers(given, 1), is_durable=False) as controls:
        await controls.open()
        context = OperationContext(controls)
        for topic in ("quiet", "busy"):
            await controls.client.create_topic(topic)
        await controls.client.produce("busy", [NewRecord(b"a")])  # The first changes metadata.
        parts = controls.brokers.any().services
        signals = parts.metadata.changed, parts.replicas.get("quiet", 0).changed
        before = [list(signal._listeners) for signal in signals]

        async def read():
            steps.task = trio.lowlevel.current_task()
            assert len(await records.read(context, "quiet", count=1, timeout_s=3600)) == 1

        async with trio.open_nursery() as tasks:
            tasks.start_soon(read)
            await trio.testing.wait_all_tasks_blocked(0.02)
            steps.count = 0
            for _ in range(10):
                await controls.client.produce("busy", [NewRecord(b"a")])
                await trio.sleep(0.01)
            assert steps.count == 0
            await controls.client.produce("quiet", [NewRecord(b"a")])
        with pytest.raises(ApiError, match="1 of 2 records"):
            await records.read(context, "quiet", count=2, timeout_s=0.02)
        assert [list(signal._listeners) for signal in signals] == before
