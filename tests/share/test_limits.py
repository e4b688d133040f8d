"""What clients can make sessions and the share coordinator hold, and what those refuse."""

from random import Random

import pytest

from tests.support.fake_log import TOPIC_ID, StoppedClock
from wirebroker.config.settings import Settings
from wirebroker.config.share_views import ShareStateSettings
from wirebroker.metadata.image import MetadataImage, PartitionState, TopicAdded
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages.write_share_group_state import PartitionData
from wirebroker.protocol.messages.write_share_group_state import StateBatch as WireStateBatch
from wirebroker.share.keys import SharePartitionKey
from wirebroker.share.sessions import ShareSession, ShareSessionCache
from wirebroker.share.state_batches import StateBatch, combine
from wirebroker.share.state_shard import ShareCoordinatorShard, ShareStateLimits

KEY = SharePartitionKey("g", TOPIC_ID, 0)


class Coordinator:
    def __init__(self, **limits):
        settings = Settings({}).view(ShareStateSettings)
        self.shard = ShareCoordinatorShard(
            settings, ShareStateLimits(**limits), StoppedClock(), lambda _offset: None
        )
        changes = TopicAdded("t", TOPIC_ID), PartitionState("t", 0, (1,), ("",), (1,), 1)
        self.shard.on_metadata_update(MetadataImage().apply(changes, 1))
        self.apply(self.shard.initialize(KEY, 1, 0))
        self.apply(self.shard.read(KEY, 0))

    def apply(self, decision):
        for record in decision.records:
            self.shard.replay(record, 0, -1)
        return decision.reply

    def write(self, *runs, start=0):
        asked = PartitionData(0, 1, 0, start, 0, [WireStateBatch(*run) for run in runs])
        self.apply(self.shard.write(KEY, asked))


def test_share_partitions_are_bounded_and_a_long_group_id_counts_for_more():
    coordinator = Coordinator(keys=2)
    with pytest.raises(ApiError, match="at most 2 share partitions"):
        coordinator.shard.initialize(KEY._replace(group_id="g" * 300), 1, 0)
    coordinator.apply(coordinator.shard.delete(KEY))
    assert coordinator.shard.initialize(KEY._replace(group_id="g" * 300), 1, 0).records


@pytest.mark.parametrize("limit", ["batches", "batches_per_key"])
def test_runs_are_bounded_but_progress_is_never_refused(limit):
    coordinator = Coordinator(**{limit: 2})
    coordinator.write((0, 0, 0, 1), (2, 2, 2, 1))
    with pytest.raises(ApiError, match="at most 2 state batches"):
        coordinator.write((4, 4, 2, 1))
    coordinator.write((0, 2, 2, 2))
    assert coordinator.apply(coordinator.shard.read(KEY, 0)).state_batches == [(0, 2, 2, 2)]


@pytest.mark.parametrize("run", [(2, 1, 0, 1), (-1, 1, 0, 1), (0, 2**63 - 1, 2, 1), (0, 0, 5, 1)])
def test_a_run_that_no_leader_could_load_is_refused(run):
    with pytest.raises(ApiError, match="INVALID_REQUEST"):
        Coordinator().write(run)


def test_an_initialization_that_arrives_twice_undoes_nothing():
    coordinator = Coordinator()
    coordinator.apply(coordinator.shard.read(KEY, 0))
    coordinator.write(start=7)
    coordinator.apply(coordinator.shard.initialize(KEY, 1, 0))
    assert coordinator.shard.summarize(KEY).reply.start_offset == 7


def test_sessions_and_their_partitions_are_bounded():
    sessions, places = ShareSessionCache(max_partitions=3), [(TOPIC_ID, n) for n in range(4)]
    for _ in range(2):
        sessions.open(ShareSession("g", "a", bool), places[:3], max_sessions=1)
    with pytest.raises(ApiError, match=r"group\.share\.max\.share\.sessions"):
        sessions.open(ShareSession("g", "b", bool), [], max_sessions=1)
    with pytest.raises(ApiError, match="at most 3 partitions"):
        sessions.resume("g", "a", 1, places)
    sessions.close(sessions.resume("g", "a", 1))
    sessions.open(ShareSession("g", "b", bool), places[1:], max_sessions=1)
    assert [session.member_id for session in sessions] == ["b"]


def test_a_write_from_before_a_group_was_deleted_and_made_anew_is_fenced():
    with pytest.raises(ApiError, match="FENCED_STATE_EPOCH"):
        Coordinator().shard.write(KEY, PartitionData(0, 7, 0, 100, 0, []))


def test_a_write_rebuilds_only_the_runs_that_it_touches():
    coordinator = Coordinator()
    coordinator.write(*((n, n, 2, 1) for n in range(0, 300, 3)))
    before = coordinator.apply(coordinator.shard.read(KEY, 0)).state_batches

    coordinator.write((4, 4, 2, 1), (295, 295, 2, 1))

    after = coordinator.apply(coordinator.shard.read(KEY, 0)).state_batches
    assert sum(old is not new for old, new in zip(before, after, strict=True)) <= 3


@pytest.mark.parametrize("seed", range(10))
def test_writes_add_up_to_what_all_their_runs_say_together(seed):
    random, coordinator, written = Random(seed), Coordinator(), []
    for start in range(0, 60, 2):
        firsts = [random.randrange(150) for _ in range(random.randrange(5))]
        runs = [
            StateBatch(
                n, n + random.choice((0, 1, 2, 12)), random.choice((0, 2)), random.choice((1, 2))
            )
            for n in firsts
        ]
        coordinator.write(*runs, start=start)
        written += runs
        assert coordinator.apply(coordinator.shard.read(KEY, 0)).state_batches == combine(
            written, start
        )
