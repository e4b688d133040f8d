"""What a compacted log keeps for the replicas that will copy it."""

import pytest

from tests.log.compacting import RETENTION_MS, Compacted, build
from tests.support.fake_log import LOG_PATH
from wirebroker.log import purge_offset
from wirebroker.log.steps import run_blocking
from wirebroker.log.truncation import truncate


@pytest.fixture
def topic():
    return Compacted()


def purge_a_tombstone(topic):
    for text in ("a=1", "b=1", "a", "c=1"):
        topic.write(text)
    topic.clean()
    assert topic.log.purge_offset == 0
    topic.clean_later(RETENTION_MS + 1)
    assert topic.text() == "1:b=1 3:c=1"


def test_the_purge_offset_follows_the_last_tombstone_that_was_removed(topic):
    purge_a_tombstone(topic)
    assert topic.log.purge_offset == 3

    topic.restart(power_cut=True)

    assert topic.log.purge_offset == 3


def test_a_log_from_before_purge_offsets_counts_all_that_it_cleaned_as_purged(topic):
    purge_a_tombstone(topic)
    (name,) = [each for each in topic.names() if each.endswith(purge_offset.SUFFIX)]
    topic.disk.remove(f"{LOG_PATH}/{name}")

    topic.restart()

    assert topic.log.purge_offset == 5


def test_a_cleaner_checkpoint_from_before_a_truncation_gives_no_purge_offset(topic):
    purge_a_tombstone(topic)
    (name,) = [each for each in topic.names() if each.endswith(purge_offset.SUFFIX)]
    topic.disk.remove(f"{LOG_PATH}/{name}")
    run_blocking(truncate(topic.log, 2, 2, topic.now_ms))
    topic.write("d=1 e=1 f=1 g=1")

    topic.restart()

    assert topic.log.purge_offset == 0


def test_a_copy_of_a_compacted_log_has_the_same_leader_epochs(topic):
    for epoch in (0, 0, 2, 2, 2, 5, 5):
        topic.log.append(build([(b"key", b"%d" % epoch)]), epoch, topic.now_ms)
    topic.clean()
    assert topic.text() == "6:key=5"

    follower = Compacted()
    for segment in topic.log.segments:
        for batch in segment.batches(0, segment.size):
            follower.log.append_as_follower(batch, topic.now_ms)

    assert [tuple(each) for each in follower.log.epochs.entries] == [(0, 0), (2, 2), (5, 5)]
