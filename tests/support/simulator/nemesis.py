"""Brings the faults: several at once, most of them just as some message is under way."""

from contextlib import contextmanager
from random import Random

import trio

from tests.support.fake_disk import Fault
from tests.support.simulator.client import topic_request
from tests.support.simulator.network import REGISTRY
from tests.support.simulator.plan import PASSING_TOPIC
from tests.support.simulator.routing import Router
from wirebroker.protocol.internal import FetchImage
from wirebroker.protocol.messages import (
    add_partitions_to_txn,
    alter_partition,
    alter_replica_log_dirs,
    delete_records,
    delete_topics,
    elect_leaders,
    end_txn,
    fetch,
    offset_commit,
    produce,
    txn_offset_commit,
    write_txn_markers,
)
from wirebroker.protocol.messages import alter_partition_reassignments as reassignments

_CUES = [produce, produce, end_txn, end_txn, write_txn_markers, alter_partition, offset_commit]
_LATE = [
    FetchImage,
    *(each.Request for each in [*_CUES, fetch, add_partitions_to_txn, txn_offset_commit]),
]
_LONGEST_WAIT_FOR_CUE_S = 0.3


class Nemesis:
    """Each fault is given the broker that the cue went to, and undoes itself after a while."""

    def __init__(self, cluster, plan, history, lanes):
        self.brought = []  # The name of each fault.
        self.losses = 0  # Power cuts and wipes that could take committed records from a broker.
        self._cluster = cluster
        self._network = cluster.network
        self._plan = plan
        self._history = history
        self._lanes = lanes
        self._random = Random(cluster.random.getrandbits(64))
        self._admin = Router(cluster, "admin")
        self._busy = set()  # Brokers that some fault is stopping or starting.
        self._bereft = None  # A broker that has lost data, and its epoch when it did.
        self._cue = self._cued = None

    async def run(self):
        deadline = trio.current_time() + self._plan.duration_s
        async with trio.open_nursery() as faults:
            while trio.current_time() < deadline:
                await self._a_while(self._plan.longest_calm_s)
                fault, node_id = self._random.choice(self._plan.faults), await self._await_cue()
                self._cluster.note(f"{fault}, near broker {node_id}", "nemesis")
                self.brought.append(fault)
                faults.start_soon(getattr(self, fault), node_id)

    def overhear(self, message):
        if self._cue and not message.is_reply and message.kind is self._cue[0]:
            self._cue[1].cancel()
            self._cued = message.target

    async def _await_cue(self):
        random = self._random
        self._cued = random.choice(self._cluster.ids)
        with trio.move_on_after(random.choice([0, _LONGEST_WAIT_FOR_CUE_S])) as waiting:
            self._cue = random.choice(_CUES).Request, waiting
            await trio.sleep_forever()
        self._cue = None
        await self._a_while(0.005)
        return self._cued

    async def _a_while(self, longest_s=1.5):
        await trio.sleep(round(self._random.uniform(0, longest_s), 3))

    def _other_than(self, node_id):
        return self._random.choice([each for each in self._cluster.ids if each != node_id])

    @contextmanager
    def _taking(self, node_id):
        self._busy.add(node_id)
        yield
        self._cluster.launch(node_id)
        self._busy.remove(node_id)

    async def _restart(self, node_id, end):
        if node_id not in self._busy:
            with self._taking(node_id):
                await end(node_id)
                await self._a_while(self._random.choice([0.05, 1, 3]))

    def _may_lose_data(self, node_id, *, is_synced_enough):
        """A committed record is on min.insync.replicas brokers, so at most one may lose it."""
        if node_id in self._busy:
            return False
        if is_synced_enough:
            return True
        image = self._cluster.registry.image
        is_doubled = all(len(each.isr) + len(each.elr) > 1 for each in image.partitions())
        if self._plan.min_isr < 2 or not is_doubled or not self._is_whole_again():
            return False
        self.losses += 1
        self._bereft = node_id, self._cluster.registry.last_epoch
        return True

    def _is_whole_again(self):
        if self._bereft is None:
            return True
        (node_id, epoch), image = self._bereft, self._cluster.registry.image
        held = (each for each in image.partitions() if node_id in each.replicas)
        is_in_sync = all(node_id in each.isr and len(each.isr) > 1 for each in held)
        return image.nodes[node_id].epoch > epoch and is_in_sync

    def _may_cut_power(self, node_id):
        return self._may_lose_data(node_id, is_synced_enough=self._plan.syncs_every_write)

    async def crash(self, node_id):
        await self._restart(node_id, self._cluster.crash)

    async def cut_power(self, node_id):
        cluster = self._cluster
        end = cluster.cut_power if self._may_cut_power(node_id) else cluster.crash
        await self._restart(node_id, end)

    async def crash_all(self, _):
        async with trio.open_nursery() as crashes:
            for node_id in self._cluster.ids:
                crashes.start_soon(self.cut_power, node_id)

    async def crash_in_disk_operation(self, node_id):
        cluster = self._cluster
        fault = Fault.POWER_CUT if self._may_cut_power(node_id) else Fault.KILL

        async def end(node_id):
            cluster.hosts[node_id].disk.plan(fault, after=self._random.randrange(25))
            if self._random.random() < 0.3:
                await cluster.stop(node_id)
            for _ in range(10):
                await trio.sleep(0.1 * cluster.is_running(node_id))
            if cluster.is_running(node_id):
                await cluster.crash(node_id)

        await self._restart(node_id, end)

    async def wipe(self, node_id):
        async def end(node_id):
            await self._random.choice([self._cluster.crash, self._cluster.stop])(node_id)
            self._cluster.wipe(node_id)

        if self._may_lose_data(node_id, is_synced_enough=False):
            await self._restart(node_id, end)

    async def stop(self, node_id):
        hand_over = self._random.random() < 0.7
        await self._restart(node_id, lambda each: self._cluster.stop(each, hand_over=hand_over))

    async def stop_for_long(self, node_id):
        """So that logs are cleaned, and replicas move, without it."""
        if node_id not in self._busy:
            with self._taking(node_id):
                await self._cluster.stop(node_id)
                await self._a_while(8)

    async def pause(self, node_id):
        if node_id not in self._busy and self._cluster.is_ready(node_id):
            self._busy.add(node_id)
            with self._cluster.paused(node_id):
                await self._a_while(self._random.choice([0.3, 2]))
            self._busy.remove(node_id)

    async def isolate(self, node_id):
        others = [each for each in self._cluster.ids if each != node_id]
        await self._cut(node_id, self._random.choice([others, [*others, REGISTRY], [REGISTRY]]))

    async def cut_link(self, node_id):
        await self._cut(node_id, [self._other_than(node_id)])

    async def _cut(self, node_id, others):
        self._cluster.note(f"cuts {node_id} from {others}", "nemesis")
        for other in others:
            self._network.cut(node_id, other)
        await self._a_while()
        for other in others:
            self._network.mend(node_id, other)

    async def starve_followers(self, node_id):
        """So that the leader has records that others lack, and then often loses the lead."""
        random = self._random
        source = random.choice([None, self._other_than(node_id)])
        trap = self._network.hold(
            fetch.Request,
            source=source,
            target=node_id,
            replies=True,
            where=lambda message: message.source in self._cluster.ids,
        )
        await self._a_while(1.2)
        async with trio.open_nursery() as blows:
            if random.random() < 0.6:
                blows.start_soon(random.choice([self.cut_power, self.expire_session]), node_id)
            await self._a_while(0.1)
            random.choice([trap.release, trap.drop])()

    async def delay(self, node_id):
        other = self._random.choice([self._other_than(node_id), REGISTRY])
        self._network.delay(node_id, other, self._random.choice([0.02, 0.2]))
        await self._a_while(2)
        self._network.delay(node_id, other, 0)

    async def reset(self, node_id):
        self._network.reset(node_id)

    async def hold_message(self, _):
        random = self._random
        kind, replies = random.choice(_LATE), random.random() < 0.4
        self._cluster.note(f"holds {kind.NAME}, {replies=}", "nemesis")
        trap = self._network.hold(kind, replies=replies, count=random.randint(1, 3))
        await self._a_while(2)
        random.choice([trap.release, trap.release, trap.drop])()

    async def slow_disk(self, node_id):
        host = self._cluster.hosts[node_id]
        host.longest_sync_s = 0.1
        await self._a_while(2)
        host.longest_sync_s = 0.002

    async def fill_disk(self, node_id):
        """A restart finds room again."""
        disk = self._cluster.hosts[node_id].disk
        if disk.fault is None and self._cluster.is_ready(node_id):
            disk.fault, disk.refusals = Fault.NO_SPACE, 0
            await self._a_while(2)
            if disk.fault is Fault.NO_SPACE:
                disk.fault = None

    async def break_disk(self, node_id):
        """One log directory fails until a restart. The broker stops if it has no other."""
        cluster, random = self._cluster, self._random
        if node_id in self._busy or not cluster.is_ready(node_id):
            return
        kill = cluster.cut_power if self._may_cut_power(node_id) else cluster.crash

        async def end(node_id):
            cluster.hosts[node_id].disk.broken_path = random.choice(self._plan.log_dirs)
            await self._a_while(2)
            if cluster.is_running(node_id):
                await random.choice([kill, cluster.stop])(node_id)
            if len(self._plan.log_dirs) == 1:
                cluster.failures[:] = [each for each in cluster.failures if each[0] != node_id]

        await self._restart(node_id, end)

    async def move_directory(self, node_id):
        lane = self._random.choice(self._lanes)
        topics = [alter_replica_log_dirs.AlterReplicaLogDirTopic(lane.topic, [lane.partition])]
        path = self._random.choice(self._plan.log_dirs)
        self._cluster.note(f"moves {lane} on broker {node_id} to {path}", "nemesis")
        wanted = [alter_replica_log_dirs.AlterReplicaLogDir(path, topics)]
        await self._admin.call(node_id, alter_replica_log_dirs.Request(wanted))

    async def jump_clock(self, node_id):
        host, history = self._cluster.hosts[node_id], self._history
        host.wall_offset_ms = self._random.choice([-600_000, -2000, 2000, 600_000])
        history.clock_lead_ms = max(history.clock_lead_ms, host.wall_offset_ms)
        await self._a_while()
        host.wall_offset_ms = 0

    async def expire_session(self, node_id):
        self._cluster.registry.expire(node_id)

    async def freeze_view(self, node_id):
        """Often the controller's, and often it is then replaced without knowing."""
        registry = self._cluster.registry
        node_id = self._random.choice([node_id, registry.controller_id or node_id])
        registry.freeze_view(node_id)
        if self._random.random() < 0.5:
            registry.expire(node_id)
        await self._a_while()
        registry.heal()

    async def registry_outage(self, _):
        self._cluster.registry.go_down()
        await self._a_while()
        self._cluster.registry.heal()

    async def spoil_commit(self, _):
        for _ in range(self._random.randint(1, 2)):
            self._cluster.registry.spoil_commit(min(self._random.uniform(0, 1.3), 1))

    async def reassign(self, _):
        random, ids = self._random, self._cluster.ids
        state = random.choice(list(self._cluster.registry.image.partitions()))
        await self._assign(state, random.sample(ids, random.choice([2, 3, 3])))
        if random.random() < 0.4:
            await self._a_while(random.choice([0, 0.5]))
            await self._assign(state, None)

    async def replace_replica(self, _):
        """A broker that has none of the log takes a replica's place, and often the lead."""
        random, state = self._random, self._cluster.state(*self._random.choice(self._lanes)[:2])
        if spare := [each for each in self._cluster.ids if each not in state.replicas]:
            # One that is away keeps its place, as it would if nobody knew how long it would be.
            leaving = random.choice(state.isr or state.replicas)
            kept = [each for each in state.replicas if each != leaving]
            await self._assign(state, [random.choice(spare), *kept])
            await self._a_while(random.choice([0.02, 0.5]))
            await random.choice([self.elect_preferred, self._shuffle_replicas])(state)

    async def move_leader(self, _):
        await self._shuffle_replicas(self._random.choice(self._lanes))

    async def _shuffle_replicas(self, place):
        state = self._cluster.state(place.topic, place.partition)
        staying = [each for each in state.replicas if each not in state.removing]
        await self._assign(state, self._random.sample(staying, len(staying)))
        await self.elect_preferred(None)

    async def _assign(self, state, target):
        self._cluster.note(f"moves {state.topic}-{state.partition} to {target}", "nemesis")
        wanted = [reassignments.ReassignablePartition(state.partition, target)]
        topics = [reassignments.ReassignableTopic(state.topic, wanted)]
        await self._admin.call_any(reassignments.Request(topics=topics))

    async def elect_preferred(self, _):
        await self._admin.call_any(elect_leaders.Request(0, None))

    async def remake_topic(self, _):
        await self._admin.call_any(delete_topics.Request(topic_names=[PASSING_TOPIC]), 5)
        await self._a_while(self._random.choice([0, 0.5]))
        replicas = self._random.sample(self._cluster.ids, 3)
        await self._admin.call_any(topic_request(PASSING_TOPIC, [replicas]))

    async def delete_records(self, _):
        history, lane = self._history, self._random.choice(self._lanes)
        self._admin.doubt(lane)
        if leader := await self._admin.leader(lane):
            offset = max(history.committed_end[lane] - self._random.randrange(5), 0)
            history.deleted_before[lane] = max(history.deleted_before[lane], offset)
            wanted = [delete_records.DeleteRecordsPartition(lane.partition, offset)]
            topics = [delete_records.DeleteRecordsTopic(lane.topic, wanted)]
            await self._admin.call(leader[1], delete_records.Request(topics, 500))
