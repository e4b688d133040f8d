"""Past a bound the coordinator refuses more, and goes on serving what it has."""

import pytest

from tests.coordinator.stage import SESSION_MS, Stage, code_of
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import (
    describe_groups,
    find_coordinator,
    join_group,
    offset_commit,
    offset_fetch,
    sync_group,
)


def test_groups_are_bounded_and_the_log_says_so_once(caplog):
    stage = Stage(groups=2)
    stage.commit(1)
    stage.join(group_id="second")
    with pytest.raises(ApiError, match="POLICY_VIOLATION"):
        stage.commit(1, group_id="third")
    with pytest.raises(ApiError, match="POLICY_VIOLATION"):
        stage.join(group_id="third")
    assert caplog.text.count("at most 2 groups") == 1
    stage.hosted.apply(stage.shard.delete_group("g"))
    assert stage.commit(1, group_id="third") == [ErrorCode.NONE]


@pytest.mark.parametrize("txn", [-1, 7])
def test_offsets_are_bounded_but_those_there_can_still_move(txn):
    stage = Stage(offsets=3)
    stage.commit(1, indexes=range(3))
    with pytest.raises(ApiError, match="at most 3 offsets"):
        stage.commit(1, indexes=[3], txn=txn)
    stage.commit(2, indexes=range(3))
    assert stage.offset() == 2


def test_promised_ids_count_towards_a_groups_size_until_they_lapse():
    stage = Stage(group_size=3)
    promises = [stage.join(two_steps=True).result().member_id for _ in range(3)]
    with pytest.raises(ApiError, match="GROUP_MAX_SIZE_REACHED"):
        stage.join(two_steps=True)
    assert code_of(stage.join(promises[0])) == ErrorCode.NONE
    stage.pass_time(SESSION_MS)
    assert code_of(stage.join(two_steps=True)) == ErrorCode.MEMBER_ID_REQUIRED


@pytest.mark.parametrize("way", ["new member", "rejoin", "static restart"])
def test_members_metadata_is_bounded(way):
    stage = Stage(member_bytes=10_000)
    (member,) = stage.settle("a")
    identity = {"new member": ("", None), "rejoin": (member, "a"), "static restart": ("", "a")}[way]
    with pytest.raises(ApiError, match="at most 10000 bytes"):
        stage.join(*identity, protocols={"range": bytes(10_000)})
    assert stage.heartbeat(member, "a") == ErrorCode.NONE


def test_a_group_loaded_over_a_lowered_max_size_shrinks_to_those_who_rejoin_first():
    stage = Stage()
    ids = stage.settle(None, None, None)
    stage.group.context.settings.group_max_size = 2
    stage.crash()
    assert stage.heartbeat(ids[0]) == ErrorCode.REBALANCE_IN_PROGRESS
    codes = map(code_of, [stage.join(member_id) for member_id in reversed(ids)])
    assert list(codes) == [ErrorCode.NONE, ErrorCode.NONE, ErrorCode.GROUP_MAX_SIZE_REACHED]
    assert sorted(stage.members) == sorted(ids[1:])


@pytest.fixture
def topic(client):
    """Its name serves as a group id too."""
    name = client.create_topic()
    client.call(find_coordinator.Request(coordinator_keys=[name]))
    return name


def _commit(client, group_id, topic, times=1, version=9, **fields):
    partitions = [offset_commit.OffsetCommitRequestPartition(0, 5)] * times
    topics = [offset_commit.OffsetCommitRequestTopic(topic, partitions=partitions)]
    response = client.call(offset_commit.Request(group_id, topics=topics, **fields), version)
    return {each.error_code for each in response.topics[0].partitions}


def test_a_commit_too_large_for_one_batch_is_refused(client, topic):
    assert _commit(client, "g" * 30_000, topic, 20_000) == {ErrorCode.INVALID_COMMIT_OFFSET_SIZE}


def test_the_longest_retention_time_does_not_overflow(client, topic):
    assert _commit(client, topic, topic, version=4, retention_time_ms=2**63 - 1) == {ErrorCode.NONE}


def test_the_longest_instance_id_still_gets_a_member_id_and_too_large_a_share_is_refused(
    client, topic
):
    protocols = [join_group.JoinGroupRequestProtocol("range")]
    joined = client.call(join_group.Request(topic, 9000, 9000, "", "i" * 32_767, "t", protocols))
    assert joined.error_code == ErrorCode.NONE
    shares = [sync_group.SyncGroupRequestAssignment(joined.member_id, bytes(2_000_000))]
    synced = client.call(sync_group.Request(topic, 1, joined.member_id, assignments=shares), 4)
    assert synced.error_code == ErrorCode.MESSAGE_TOO_LARGE


@pytest.mark.parametrize(("times", "code"), [(101, 0), (102, ErrorCode.INVALID_REQUEST)])
def test_a_request_cannot_multiply_its_reply_by_repeating_itself(client, topic, times, code):
    asked = offset_fetch.OffsetFetchRequestTopics(topic, partition_indexes=[0] * times)
    group = offset_fetch.OffsetFetchRequestGroup
    for request, version in (
        (describe_groups.Request([topic] * times), 5),
        (offset_fetch.Request(groups=[group(topic, topics=None)] * times), 9),
        (offset_fetch.Request(groups=[group(topic, topics=[asked])]), 9),
    ):
        assert {each.error_code for each in client.call(request, version).groups} == {code}
