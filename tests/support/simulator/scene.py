"""A simulated cluster, with the moves and the looks that schedules are written in."""

import functools
import inspect

import trio

from tests.support.batches import batch
from tests.support.simulator.cluster import LOG_DIR
from tests.support.simulator.host import true_time_ms
from tests.support.simulator.ledger import Ledger, read_replica
from tests.support.simulator.stage import simulate
from wirebroker.controller.elections import ElectionType
from wirebroker.metadata.image import TOPIC_RESOURCE
from wirebroker.protocol.messages import alter_partition_reassignments as reassignments
from wirebroker.protocol.messages import delete_topics, elect_leaders, fetch
from wirebroker.protocol.messages import incremental_alter_configs as configs

A, B, C, D = 1, 2, 3, 4
TOPIC = "t"
SEEDS = (0,)
LAG_S = 2
MIN_ISR_2 = {"min.insync.replicas": 2}
PATIENT = {"replica.lag.time.max.ms": 600_000}  # No follower leaves an ISR by being slow.
_LONGEST_S = 200
_SETTINGS = {"replica.lag.time.max.ms": LAG_S * 1000, "auto.leader.rebalance.enable": "false"}


def schedule(settings=None):
    """Makes a test of a story. Its parameters after the scene are pytest's."""

    def as_test(story):
        @functools.wraps(story)
        def test(**parameters):
            async def staged(cluster):
                scene = Scene(cluster)
                with trio.fail_after(_LONGEST_S):
                    await scene.seat_controller(D)
                    await story(scene, **parameters)
                    await scene.ledger.audit(scene)

            for seed in SEEDS:
                simulate(staged, seed=seed, brokers=4, settings=_SETTINGS | (settings or {}))

        _, *others = inspect.signature(story).parameters.values()
        test.__signature__ = inspect.Signature(others)
        return test

    return as_test


def records(*values, key=None, **producer):
    """One batch, stamped with the simulation's time."""
    count = len(values)
    return batch(*values, keys=[key] * count, timestamps=[true_time_ms()] * count, **producer)


class Pending:
    """A call that goes on while the story does."""

    def __init__(self, cluster, call):
        self.is_done = False
        self._cluster = cluster
        cluster.tasks.start_soon(self._run, call)

    async def _run(self, call):
        try:
            self._outcome = await call
        except OSError as error:
            self._outcome = error
        self.is_done = True

    async def outcome(self):
        """The reply, or the `OSError` that came instead."""
        await self._cluster.until(lambda: self.is_done)
        return self._outcome


class Scene:
    """Every topic has one partition."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.network = cluster.network
        self.registry = cluster.registry
        self.client = cluster.client()
        self.until = cluster.until
        self.ledger = Ledger()
        self._messages = []
        self.network.on_send = self._messages.append

    async def seat_controller(self, node_id):
        stopped = []
        while (seated := await self.controller()) != node_id:
            await trio.sleep(0.1)  # So that it has no commit in flight.
            await self.cluster.stop(seated, hand_over=False)
            stopped.append(seated)
        await self.cluster.start(*stopped)

    async def controller(self):
        await self.until(lambda: self.cluster.controller_id is not None)
        return self.cluster.controller_id

    async def create(self, replicas, settings=None, topic=TOPIC):
        await self.client.create_topic(topic, [replicas], settings)

    async def delete(self, topic=TOPIC):
        request = delete_topics.Request([delete_topics.DeleteTopicState(topic)], timeout_ms=5000)
        assert (await self.client.admin(request)).responses[0].error_code == 0

    async def configure(self, name, value):
        change = [configs.AlterableConfig(name, value=str(value))]
        request = configs.Request([configs.AlterConfigsResource(TOPIC_RESOURCE, TOPIC, change)])
        assert (await self.client.admin(request)).responses[0].error_code == 0

    async def reassign(self, replicas, topic=TOPIC):
        """The error code. None for `replicas` cancels."""
        moved = reassignments.ReassignableTopic(
            topic, [reassignments.ReassignablePartition(0, replicas)]
        )
        reply = await self.client.admin(reassignments.Request(topics=[moved]))
        return reply.error_code or reply.responses[0].partitions[0].error_code

    async def elect(self, election, topic=TOPIC):
        request = elect_leaders.Request(election, [elect_leaders.TopicPartitions(topic, [0])])
        reply = await self.client.admin(request)
        return reply.error_code or reply.replica_election_results[0].partition_result[0].error_code

    async def move_lead(self, node_id, topic=TOPIC):
        others = [each for each in self.state(topic).replicas if each != node_id]
        assert await self.reassign([node_id, *others], topic) == 0
        assert await self.elect(ElectionType.PREFERRED, topic) == 0
        await self.until_led_by(node_id, topic)

    async def send(self, data, *, to=None, topic=TOPIC, acks=-1, **fields):
        """Produces a batch, at the leader unless told, and returns the partition's result."""
        node_id = to or self.state(topic).leader
        result = await self.client.produce(node_id, topic, data, acks=acks, **fields)
        if acks == -1:
            self.ledger.note(topic, data, result)
        return result

    async def write(self, *values, key=None, **fields):
        """Each in a batch of its own, which must be acknowledged."""
        for value in values:
            result = await self.send(records(value, key=key), **fields)
            assert result.error_code == 0, result.error_message

    def begin(self, call):
        return Pending(self.cluster, call)

    async def commit_behind_the_back_of(self, follower, value):
        """It gets the record, and never the high watermark that covers it."""
        replica = self.replica(follower)
        end = replica.log.end_offset
        await self.until(lambda: replica.high_watermark == end)
        self.network.hold(
            fetch.Request,
            source=follower,
            target=self.state().leader,
            replies=True,
            where=lambda message: any(each.high_watermark > end for each in fetched(message)),
        )
        await self.write(value)
        assert (replica.high_watermark, replica.log.end_offset) == (end, end + 1)

    async def lose_unsynced_tail(self, node_id, kept_bytes=0):
        """A power cut, at its worst for a log that has never been synced."""
        log = self.replica(node_id).log
        (segment,) = log.segments
        assert log.synced_offset == 0
        assert kept_bytes < segment.size
        await self.cluster.cut_power(node_id)
        disk = self.cluster.hosts[node_id].disk
        kept = disk.contents(segment.path)[segment.path][:kept_bytes]
        disk.overwrite(segment.path, kept)
        disk.heal()  # Or the next start would toss for the files' names.

    def state(self, topic=TOPIC):
        return self.cluster.state(topic)

    def isr(self, topic=TOPIC):
        return set(self.state(topic).isr)

    def replica(self, node_id, topic=TOPIC):
        return self.cluster.replica(node_id, topic)

    def broker_epoch(self, node_id):
        return self.registry.image.nodes[node_id].epoch

    def files(self, node_id):
        return self.cluster.hosts[node_id].disk.contents(LOG_DIR)

    def requests(self, kind, source=None, target=None):
        """Those sent so far, as `Message`s."""
        return self._sent(kind, source, target, is_reply=False)

    def replies(self, kind, source=None, target=None):
        """To the requests from `source` to `target`."""
        return self._sent(kind, source, target, is_reply=True)

    def _sent(self, kind, source, target, is_reply):
        return [
            each
            for each in self._messages
            if each.is_reply == is_reply
            and source in (None, each.source)
            and target in (None, each.target)
            and each.kind is kind
        ]

    async def release_for_reply(self, trap):
        """Lets go the one request that it holds, and returns the response to it."""
        (held,) = trap.messages
        trap.release()

        def answers():
            return [each for each in self.replies(held.kind) if each.sender is held.sender.other]

        earlier = len(answers())
        await self.until(lambda: len(answers()) > earlier, within_s=5)
        return answers()[earlier].response

    async def entries(self, node_id, topic=TOPIC):
        start_offset = self.replica(node_id, topic).log.start_offset
        reader = self.cluster.client("reader")
        self.network.reset(reader.name)  # A power cut leaves connections that only look open.
        return await read_replica(reader, node_id, topic, start_offset)

    async def values(self, node_id, topic=TOPIC):
        return [entry.value for entry in (await self.entries(node_id, topic)).values()]

    def is_level(self, topic=TOPIC):
        """Every replica is in sync, and knows that all it holds is committed and decided."""
        state = self.state(topic)
        replicas = [self.replica(each, topic) for each in state.replicas]
        if len(state.isr) < len(replicas) or not all(r and r.state == state for r in replicas):
            return False
        starts = {each.log.start_offset for each in replicas}
        ends = {
            mark for each in replicas for mark in (each.log.end_offset, each.last_stable_offset)
        }
        return len(starts) == len(ends) == 1

    async def until_isr(self, *node_ids, topic=TOPIC):
        """And until its leader knows."""

        def is_known():
            leader = self.replica(self.state(topic).leader, topic)
            return leader and leader.state == self.state(topic)

        await self.until(lambda: self.isr(topic) == set(node_ids) and is_known())

    async def until_led_by(self, node_id, topic=TOPIC):
        def leads():
            replica, state = self.replica(node_id, topic), self.state(topic)
            return state.leader == node_id and replica and replica.state == state

        await self.until(leads)

    async def stays(self, holds, for_s):
        deadline = trio.current_time() + for_s
        while trio.current_time() < deadline:
            assert holds()
            await trio.sleep(0.05)


def fetched(reply):
    """The partitions in a reply to Fetch."""
    return [data for topic in reply.response.responses for data in topic.partitions]
