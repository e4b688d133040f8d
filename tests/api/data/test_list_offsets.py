"""ListOffsets, where only our own way of serving it could go wrong."""

from tests.support.batches import batch


def test_a_time_is_found_inside_a_batch_that_is_unpacked_in_a_thread(client):
    topic, large = client.create_topic(), bytes(1_000_000)
    client.produce(topic, batch(large, large, large, timestamps=[10, 30, 20], codec=4))
    found = [client.list_offset(topic, time) for time in (5, 20, 31, -3)]
    assert [(each.offset, each.timestamp) for each in found] == [
        (0, 10),
        (1, 30),
        (-1, -1),
        (1, 30),
    ]
