"""Getting out of a full disk with Kafka's own commands. It takes the right to mount a small one."""

import subprocess

import pytest

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import settled
from tests.api.test_topic_settings import set_topic
from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import delete_topics

pytestmark = pytest.mark.full

LARGE = bytes(500_000)


@pytest.fixture
def broker(tmp_path):
    """With a topic `big` that has taken all the room, in a single segment."""
    broker = Wirebroker(tmp_path, {"log.retention.check.interval.ms": 50})
    broker.log_dir.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", broker.log_dir]
    if subprocess.run(command, capture_output=True).returncode:
        pytest.skip("a tmpfs cannot be mounted here")
    try:
        with broker:
            with Client(broker) as client:
                client.produce(client.create_topic("small"), batch(b"kept"))
                client.create_topic("big")
                for size in (len(LARGE), 10_000, 100):
                    while not (result := client.produce("big", batch(bytes(size)))).error_code:
                        pass
                    assert result.error_code == ErrorCode.KAFKA_STORAGE_ERROR
            yield broker
    finally:
        subprocess.run(["umount", broker.log_dir], check=True)


def await_room(client):
    settled(lambda: client.produce("small", batch(LARGE)).error_code == ErrorCode.NONE)
    assert values_in(client.fetch("small").records) == {0: b"kept", 1: LARGE}


def delete_big(client):
    (result,) = client.call(delete_topics.Request(topic_names=["big"]), 5).responses
    assert result.error_code == ErrorCode.NONE


def test_deleting_a_topic_makes_room(client):
    delete_big(client)
    await_room(client)


def test_lowering_retention_makes_room_though_the_only_segment_is_active(client):
    end_offset = client.list_offset("big").offset
    set_topic(client, "big", "retention.ms", 1)
    await_room(client)
    assert client.list_offset("big", -2).offset == end_offset


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_it_starts_on_a_full_disk_so_that_room_can_be_made(broker, ending):
    getattr(broker, ending)()
    subprocess.run(["dd", "if=/dev/zero", f"of={broker.log_dir}/hog"], capture_output=True)
    with Client(broker.start()) as client:
        assert values_in(client.fetch("small").records) == {0: b"kept"}
        delete_big(client)
        await_room(client)
