"""A share group: a record that it has accepted is never delivered again, and none is skipped."""

from collections import defaultdict

import trio

from tests.support import share_requests as asking
from tests.support.share_requests import ACCEPT, GAP, RELEASE, Session
from tests.support.simulator.client import topic_request
from tests.support.simulator.history import Invariant, Violation, entries_in
from tests.support.simulator.plan import Cleanup
from tests.support.simulator.routing import Router
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.topics import SHARE_STATE_TOPIC

GROUP = "queue"
_DELIVERY_LIMIT = 10
_GROUP_KEY = 0


async def consume_as_share_group(cluster, plan, history, lanes):
    is_compacted = Cleanup.COMPACTION in plan.cleanup
    await ShareGroup(cluster, history, is_compacted=is_compacted).run(lanes, plan.min_isr)


class ShareGroup:
    def __init__(self, cluster, history, *, is_compacted=False):
        self.accepted = {}  # By lane and offset: a leader epoch by which that was confirmed.
        self.judged = set()  # Those that it has asked to accept, whatever came of that.
        self._cluster = cluster
        self._history = history
        self._is_compacted = is_compacted
        self._router = Router(cluster, "share-admin")
        self._members = [Router(cluster, f"share-{number}") for number in range(2)]
        self._deliveries = defaultdict(int)

    async def run(self, lanes, min_isr):
        await self._set_up(lanes, min_isr)
        async with trio.open_nursery() as members:
            for lane in lanes:
                for router in self._members:
                    members.start_soon(self._consume, router, lane)
            while True:
                await self._router.pause(0.3)
                for lane in lanes:
                    await self.check_none_skipped(lane)

    async def _set_up(self, lanes, min_isr):
        router, ids = self._router, self._cluster.ids
        values = {"min.insync.replicas": min_isr, "retention.ms": -1}
        state = topic_request(SHARE_STATE_TOPIC, [router.random.sample(ids, 3)], values)
        while SHARE_STATE_TOPIC not in self._cluster.registry.image.topics:
            await router.call_any(state)
            await router.pause(0.02)
        settings = asking.configuring(GROUP, {"share.delivery.count.limit": _DELIVERY_LIMIT})
        while not (reply := await router.call_any(settings)) or reply.responses[0].error_code:
            await router.pause()
        # A reset that is late in arriving would deliver everything again, as it should.
        reset = asking.resetting(GROUP, lanes[0].topic, {lane.partition: 0 for lane in lanes})
        unanswered = router.unanswered
        code, reply = await router.ask_coordinator(GROUP, _GROUP_KEY, reset)
        failed = code or any(each.error_code for each in reply.responses[0].partitions)
        if failed or router.unanswered > unanswered:
            await trio.sleep_forever()

    async def _consume(self, router, lane):
        session = Session(GROUP, f"{router.name}-{lane.partition}", lane.topic_id, lane.partition)
        while True:
            leader = await router.leader(lane)
            if not (leader and await self._take_and_judge(router, lane, leader[1], session)):
                router.doubt(lane)
                session.epoch = 0
                await router.pause()

    def _epoch_at(self, node_id, lane, if_unknown):
        replica = self._cluster.replica(node_id, lane.topic, lane.partition)
        return replica.state.leader_epoch if replica else if_unknown

    async def _take_and_judge(self, router, lane, node_id, session):
        # A leader that has been deposed without knowing cannot tell what its heir has seen.
        epoch = self._epoch_at(node_id, lane, -1)
        done = {place for place, since in self.accepted.items() if since <= epoch}
        random = router.random
        request = session.fetching(
            400, random.choice([1, 3, 50]), share_acquire_mode=random.randrange(2)
        )
        reply = await router.call(node_id, request)
        if reply is None or reply.error_code:
            return False
        data = asking.only_partition(reply)
        counts = asking.deliveries_in(data)
        if not counts:
            return not (data and data.error_code)
        entries, _ = entries_in(data.records)
        verdicts = {}
        for offset, count in counts.items():
            if (lane, offset) in done:
                raise Violation(Invariant.NO_DUPLICATE, f"{lane} delivers accepted {offset} again")
            self._deliveries[lane, offset] = max(self._deliveries[lane, offset], count)
            is_record = offset in entries and not entries[offset].is_marker
            verdicts[offset] = random.choice([ACCEPT] * 4 + [RELEASE]) if is_record else GAP
        accepting = [(lane, offset) for offset, verdict in verdicts.items() if verdict == ACCEPT]
        self.judged.update(accepting)
        reply = await router.call(node_id, session.acknowledging(verdicts))
        if reply is None or reply.error_code or asking.only_partition(reply).error_code:
            return False
        self.accepted |= dict.fromkeys(accepting, self._epoch_at(node_id, lane, 2**31))
        return True

    async def check_none_skipped(self, lane):
        """Gives the group's start offset, if it could be read."""
        reply = await self._router.call_any(asking.describing(GROUP, lane.topic, [lane.partition]))
        found = reply and reply.groups[0].topics[0].partitions[0]
        if not found or found.error_code != ErrorCode.NONE:
            return None
        committed, unseen = self._history.committed[lane], sum(m.unanswered for m in self._members)
        for offset in range(self._history.highest_start[lane], found.start_offset):
            entry, place = committed.get(offset), (lane, offset)
            if entry is None or entry.is_marker or place in self.judged:
                continue
            may_be_exhausted = self._deliveries[place] + unseen >= _DELIVERY_LIMIT
            if not (may_be_exhausted or self._may_be_compacted(committed, offset)):
                raise Violation(Invariant.NO_SKIP, f"the share group has passed {lane} at {offset}")
        return found.start_offset

    def _may_be_compacted(self, committed, offset):
        entry = committed[offset]
        return self._is_compacted and (
            entry.value is None
            or entry.transaction_of is not None
            or any(later > offset and each.key == entry.key for later, each in committed.items())
        )
