"""Share groups in whole simulated brokers, where timers cost no time."""

import pytest
import trio

from tests.support import share_requests as asking
from tests.support.batches import batch, batches_in, values_in
from tests.support.share_requests import ACCEPT, GAP, REJECT, RELEASE, Session
from tests.support.simulator.client import GROUP
from tests.support.simulator.stage import simulate
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import (
    delete_groups,
    delete_records,
    delete_topics,
    offset_commit,
    share_group_heartbeat,
)
from wirebroker.protocol.messages import read_share_group_state_summary as summary
from wirebroker.protocol.topics import SHARE_STATE_TOPIC

pytestmark = pytest.mark.slow

_STATE = "share.coordinator.state.topic"
_CALM = {"zookeeper.session.timeout.ms": 6000, "group.share.min.record.lock.duration.ms": 1000}


def tell(story, brokers=1, settings=None):
    sizes = {
        f"{_STATE}.num.partitions": 1,
        f"{_STATE}.replication.factor": brokers,
        f"{_STATE}.min.isr": min(brokers, 2),
        "offsets.topic.replication.factor": brokers,
    }

    async def begin(cluster):
        await cluster.until(lambda: len(cluster.registry.image.nodes) == brokers)
        await story(Queue(cluster))

    simulate(begin, brokers=brokers, settings=_CALM | sizes | (settings or {}))


class Queue:
    """The group "g" on the one partition of the topic "t"."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.client = cluster.client()

    async def open(self, count, settings=None, configs=None, replicas=None):
        await self.client.create_topic("t", [replicas or self.cluster.ids], configs)
        self.topic_id = self.cluster.registry.image.topics["t"].id
        earliest = {"share.auto.offset.reset": "earliest"}
        reply = await self.client.admin(asking.configuring("g", earliest | (settings or {})))
        assert reply.responses[0].error_code == 0
        if count:
            await self.produce(*(b"%d" % n for n in range(count)))
        await self.join_and_leave()

    async def join_and_leave(self):
        for epoch in (0, -1):
            reply = await self.to_coordinator(
                share_group_heartbeat.Request("g", "m", epoch, None, ["t"])
            )
            assert reply.error_code == 0

    async def to_coordinator(self, request):
        return await self.client.call(
            await self.client.find_coordinator(self.leader, "g", GROUP), request
        )

    @property
    def leader(self):
        return self.cluster.state("t").leader

    async def produce(self, *values, **fields):
        assert (
            await self.client.produce(self.leader, "t", batch(*values, **fields))
        ).error_code == 0

    def session(self, member_id="a"):
        return Session("g", member_id, self.topic_id)

    async def fetch(self, session, **fields):
        reply = await self.client.call(self.leader, session.fetching(**fields))
        assert reply.error_code == 0
        return asking.only_partition(reply)

    async def take(self, session, **fields):
        return asking.deliveries_in(await self.fetch(session, **fields))

    async def say(self, session, verdicts):
        reply = await self.client.call(self.leader, session.acknowledging(verdicts))
        return reply.error_code or asking.only_partition(reply).error_code

    async def progress(self):
        reply = await self.client.call(self.leader, asking.describing("g", "t"))
        found = reply.groups[0].topics[0].partitions[0]
        return found.start_offset, found.lag

    async def state_epoch(self):
        asked = summary.ReadStateSummaryData(self.topic_id, [summary.PartitionData(0)])
        reply = await self.client.call(self.leader, summary.Request("g", [asked]))
        return reply.results[0].partitions[0].state_epoch

    async def restart(self):
        await self.cluster.crash(1)
        await self.cluster.start(1)


def test_a_lapsed_lock_wakes_a_waiting_fetch():
    async def story(queue):
        await queue.open(2, {"share.record.lock.duration.ms": 1500})
        await queue.take(queue.session("slow"))
        began = trio.current_time()
        assert await queue.take(queue.session("next"), wait_ms=50_000) == {0: 2, 1: 2}
        assert 1.4 < trio.current_time() - began < 1.6

    tell(story)


def test_a_closed_connection_releases_what_its_member_held():
    async def story(queue):
        await queue.open(1)
        other = queue.cluster.client("other")
        other.timeout_s, session = 0.2, queue.session("gone")
        await other.call(1, session.fetching())
        with pytest.raises(TimeoutError):  # Then it hangs up.
            await other.call(1, session.fetching(wait_ms=5000))
        await queue.produce(b"later")
        await trio.sleep(1)
        assert await queue.take(queue.session()) == {0: 2, 1: 1}

    tell(story)


def test_latest_is_settled_by_the_first_fetch_and_survives_a_crash():
    async def story(queue):
        await queue.open(3, {"share.auto.offset.reset": "latest"})
        assert await queue.take(queue.session()) == {}
        await queue.produce(b"new")
        await queue.restart()
        assert await queue.take(queue.session()) == {3: 1}

    tell(story)


@pytest.mark.parametrize(
    ("age", "offsets"), [("PT1H", [1, 2]), ("pt0,5s", []), ("P99999D", [0, 1, 2])]
)
def test_a_group_can_begin_at_an_age(age, offsets):
    async def story(queue):
        await queue.open(0, {"share.auto.offset.reset": f"by_duration:{age}"})
        now_ms = queue.cluster.hosts[1].wall_ms()
        await queue.produce(
            b"a", b"b", b"c", timestamps=[now_ms - n for n in (4 * 10**6, 9000, 8000)]
        )
        assert list(await queue.take(queue.session())) == offsets

    tell(story)


def test_the_log_start_overtakes_a_group():
    async def story(queue):
        await queue.open(6)
        session = queue.session()
        await queue.take(session, max_records=2, share_acquire_mode=1)
        cut = delete_records.DeleteRecordsTopic("t", [delete_records.DeleteRecordsPartition(0, 4)])
        await queue.client.call(1, delete_records.Request([cut], 1000))
        assert await queue.take(session) == {4: 1, 5: 1}
        assert await queue.say(session, {0: RELEASE, 4: ACCEPT}) == 0
        assert await queue.progress() == (4, 1)

    tell(story)


def test_a_compacted_topic_delivers_what_is_left_and_leaves_no_lag():
    async def story(queue):
        configs = {"cleanup.policy": "compact", "internal.segment.bytes": 100}
        await queue.open(0, configs=configs)
        for value, key in enumerate(b"aabbac"):
            await queue.produce(b"%d" % value, keys=[bytes([key])])
        await trio.sleep(2)
        session, seen = queue.session(), {}
        while offsets := asking.deliveries_in(data := await queue.fetch(session)):
            seen |= values_in(data.records)
            await queue.say(session, {n: ACCEPT if n in seen else GAP for n in offsets})
        assert seen == {3: b"3", 4: b"4", 5: b"5"}
        assert (await queue.progress())[1] == 0

    tell(story, settings={"log.cleaner.backoff.ms": 500})


def test_old_state_is_pruned_and_what_is_left_suffices():
    async def story(queue):
        await queue.open(20, configs={"retention.ms": -1})
        await queue.to_coordinator(asking.resetting("idle", "t", {0: 7}))
        await queue.take(session := queue.session())
        for offset in range(1, 19):
            await queue.say(session, {offset: ACCEPT})
        await trio.sleep(3)
        log = queue.cluster.replica(1, SHARE_STATE_TOPIC).log
        assert (log.end_offset - log.start_offset, log.segments[0].base_offset > 0) == (2, True)
        end_offset = log.end_offset
        await trio.sleep(3)
        assert log.end_offset == end_offset
        await queue.restart()
        assert await queue.take(queue.session()) == {0: 1, 19: 1}
        assert list(await queue.take(Session("idle", "a", queue.topic_id))) == list(range(7, 20))

    timers = (
        f"{_STATE}.prune.interval.ms",
        "share.coordinator.cold.partition.snapshot.interval.ms",
        "log.retention.check.interval.ms",
    )
    snapshots = {"share.coordinator.snapshot.update.records.per.snapshot": 4, "log.roll.ms": 1}
    tell(story, settings=dict.fromkeys(timers, 700) | snapshots)


@pytest.mark.parametrize("doomed", ["group", "topic"])
def test_state_goes_with_its_group_or_its_topic(doomed):
    async def story(queue):
        await queue.open(1)
        session = queue.session()
        await queue.take(session)
        await queue.say(session, {0: ACCEPT})
        await queue.client.call(1, session.closing())
        if doomed == "group":
            await queue.to_coordinator(delete_groups.Request(["g"]))
        else:
            await queue.client.admin(delete_topics.Request([delete_topics.DeleteTopicState("t")]))
        await trio.sleep(0.1)
        stored = await queue.client.fetch(1, SHARE_STATE_TOPIC)
        assert list(values_in(stored.records).values())[-1] is None
        if doomed == "group":
            await queue.join_and_leave()
            assert await queue.take(queue.session()) == {0: 1}

    tell(story)


@pytest.mark.parametrize("copies", [False, True])
def test_records_that_are_given_up_on_become_dead_letters(copies):
    async def story(queue):
        settings = {
            "share.delivery.count.limit": 2,
            "errors.deadletterqueue.topic.name": "dlq.t",
            "errors.deadletterqueue.copy.record.enable": copies,
        }
        await queue.open(0, settings)
        await queue.produce(b"bad", None, b"good", keys=[None, b"k", None], codec=1)
        session = queue.session()
        for verdicts in ({0: REJECT, 1: RELEASE, 2: ACCEPT}, {1: RELEASE}):
            await queue.take(session)
            await queue.say(session, verdicts)
        await trio.sleep(1)
        stored = (await queue.client.fetch(1, "dlq.t")).records
        letters = [record for each in batches_in(stored) for record in each]
        contents = [(None, b"bad"), (b"k", None)] if copies else [(None, None)] * 2
        assert [(letter.key, letter.value) for letter in letters] == contents
        assert [[value for _, value in letter.headers] for letter in letters] == [
            [b"t", b"0", b"0", b"g", b"1", b"Offset rejected by client."],
            [b"t", b"0", b"1", b"g", b"2", b"Offset delivery count exceeded the threshold."],
        ]
        assert (await queue.progress())[1] == 0

    settings = {"errors.deadletterqueue.auto.create.topics.enable": "true"}
    tell(story, settings=settings | {"default.replication.factor": 1})


@pytest.mark.parametrize(
    ("name", "cause"),
    [("dlq.none", "does not exist"), ("dlq.plain", "group.enable=true"), ("t", "name.prefix")],
)
def test_an_unfit_dead_letter_topic_is_logged_and_holds_nothing_up(name, cause):
    async def story(queue):
        await queue.client.create_topic("dlq.plain", [[1]])
        await queue.open(1, {"errors.deadletterqueue.topic.name": name})
        await queue.take(session := queue.session())
        await queue.say(session, {0: REJECT})
        await trio.sleep(0.1)
        assert (await queue.progress())[1] == 0
        assert any(cause in str(text) for _, _, text in queue.cluster.journal)

    tell(story)


@pytest.mark.parametrize("lost", ["t", SHARE_STATE_TOPIC, "__consumer_offsets"])
def test_progress_survives_the_loss_of_a_leader_or_a_coordinator(lost):
    async def story(queue):
        cluster = queue.cluster
        await queue.open(4)
        await queue.take(session := queue.session())
        assert await queue.say(session, {1: ACCEPT, 2: RELEASE}) == 0
        leader, victim = queue.leader, cluster.state(lost).leader
        await cluster.crash(victim)
        await cluster.until(
            lambda: all(s.leader != victim for s in cluster.registry.image.partitions())
        )
        await trio.sleep(1)
        if victim == leader:
            assert await queue.take(session := queue.session(), wait_ms=5000) == {0: 1, 2: 2, 3: 1}
        else:
            assert await queue.take(session) == {2: 2}
        assert await queue.say(session, dict.fromkeys([0, 2, 3], ACCEPT)) == 0
        assert (await queue.progress())[1] == 0
        assert (await queue.to_coordinator(delete_groups.Request(["g"]))).results[0].error_code == 0
        assert await queue.progress() == (-1, -1)

    tell(story, brokers=3)


def test_an_acknowledgement_waits_out_an_absent_share_coordinator():
    async def story(queue):
        await queue.client.create_topic(SHARE_STATE_TOPIC, [[2]])
        await queue.client.create_topic("__consumer_offsets", [[1]])
        await queue.open(2, replicas=[1])
        await queue.take(session := queue.session())
        await queue.cluster.crash(2)
        assert await queue.say(session, {0: ACCEPT}) == ErrorCode.COORDINATOR_NOT_AVAILABLE
        queue.cluster.launch(2)
        assert await queue.say(session, {1: ACCEPT}) == 0
        assert (await queue.progress())[1] == 0

    tell(story, brokers=2)


def test_a_follower_names_the_leader():
    async def story(queue):
        await queue.open(1)
        reply = await queue.client.call(2, queue.session().fetching(wait_ms=50_000))
        data = asking.only_partition(reply)
        assert data.error_code == ErrorCode.NOT_LEADER_OR_FOLLOWER
        assert (
            [data.current_leader.leader_id]
            == [each.node_id for each in reply.node_endpoints]
            == [1]
        )

    tell(story, brokers=2)


@pytest.mark.parametrize("change", ["reset", "delete"])
def test_a_session_left_open_hides_no_change_of_offsets_from_the_next(change):
    async def story(queue):
        await queue.open(3)
        await queue.take(left_open := queue.session("old"))
        assert await queue.say(left_open, dict.fromkeys(range(3), ACCEPT)) == 0

        if change == "reset":
            await queue.to_coordinator(asking.resetting("g", "t", {0: 0}))
        else:  # The new group comes to the same state epoch.
            await queue.to_coordinator(delete_groups.Request(["g"]))
            await queue.join_and_leave()

        assert await queue.take(queue.session("new")) == {0: 1, 1: 1, 2: 1}

    tell(story)


def test_locks_from_before_a_group_was_deleted_hold_up_no_new_member():
    async def story(queue):
        await queue.open(0)
        await queue.to_coordinator(asking.resetting("g", "t", {0: 0}))
        await queue.produce(b"0", b"1")
        await queue.take(queue.session("old"))
        epoch = await queue.state_epoch()

        await queue.to_coordinator(delete_groups.Request(["g"]))
        while await queue.state_epoch() < epoch:
            await queue.to_coordinator(asking.resetting("g", "t", {0: 0}))

        assert await queue.state_epoch() == epoch
        assert await queue.take(queue.session("new")) == {0: 1, 1: 1}

    tell(story)


@pytest.mark.parametrize("idle_s", [0, 1000], ids=["at once", "after a new snapshot"])
def test_a_session_from_before_a_group_was_deleted_skips_nothing_for_the_new_group(idle_s):
    async def story(queue):
        await queue.open(3, configs={"retention.ms": -1})
        await queue.take(left_open := queue.session("old"))
        assert await queue.say(left_open, {0: ACCEPT, 1: ACCEPT}) == 0
        epoch = await queue.state_epoch()

        await queue.to_coordinator(delete_groups.Request(["g"]))
        await queue.join_and_leave()
        for _ in range(idle_s // 100):
            await trio.sleep(100)
            await queue.to_coordinator(asking.resetting("busy", "t", {0: 0}))

        assert await queue.state_epoch() == epoch
        assert await queue.say(left_open, {2: ACCEPT}) == ErrorCode.NOT_LEADER_OR_FOLLOWER
        assert await queue.take(queue.session("new")) == {0: 1, 1: 1, 2: 1}

    locks = (f"group.share.{limit}record.lock.duration.ms" for limit in ("", "max."))
    tell(story, settings=dict.fromkeys(locks, 3_600_000))


def test_a_new_session_leaves_the_locks_of_the_others_alone():
    async def story(queue):
        await queue.open(3)
        await queue.take(first := queue.session("first"))
        assert await queue.say(first, {0: ACCEPT, 2: ACCEPT}) == 0

        assert await queue.take(queue.session("second")) == {}
        assert await queue.say(first, {1: ACCEPT}) == 0

    tell(story)


@pytest.mark.parametrize(
    ("group_id", "code"), [("g", "GROUP_ID_NOT_FOUND"), ("absent", "ILLEGAL_GENERATION")]
)
def test_an_old_commit_is_told_of_a_share_group_but_not_of_a_missing_one(group_id, code):
    async def story(queue):
        await queue.open(0)
        partitions = [offset_commit.OffsetCommitRequestPartition(0, 1)]
        topics = [offset_commit.OffsetCommitRequestTopic("t", partitions=partitions)]
        reply = await queue.client.call(
            1, offset_commit.Request(group_id, 1, "m", topics=topics), 8
        )
        assert reply.topics[0].partitions[0].error_code == ErrorCode[code]

    tell(story)
