"""Workloads that read: a consumer of partitions, and the members of a group."""

import itertools

from tests.support.simulator.client import GROUP
from tests.support.simulator.history import Commits, Invariant, Poll, Violation, entries_in
from tests.support.simulator.plan import TOPIC
from tests.support.simulator.producers import fetch_offset, first_code
from tests.support.simulator.routing import Router
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch, join_group, list_offsets, offset_commit, sync_group

_LATEST = -1
_GROUP = "members"
_SESSION_TIMEOUT_MS, _REBALANCE_TIMEOUT_MS = 2500, 900


class Consumer:
    def __init__(self, cluster, name, history, *, reads_committed):
        self.router = Router(cluster, name)
        self.reads_committed = reads_committed
        self.positions = {}
        self._cluster = cluster
        self._history = history
        self._ends = {}

    async def run(self, lanes):
        random = self.router.random
        while True:
            await self.router.pause(0.2)
            lane = random.choice(lanes)
            if random.random() < 0.4:
                if await self.ask_for_end(lane) is None:
                    await self.ask_for_end(lane)  # A new leader is least sure at first.
            else:
                await self.poll(lane, random.choice([200, 10_000, 10_000]))

    async def read_to_end(self, lane):
        while (end := await self.ask_for_end(lane)) is None:
            await self.router.pause()
        while self.positions.get(lane, 0) < end:
            if not await self.poll(lane, 100_000):
                await self.router.pause()

    async def ask_for_end(self, lane):
        if (leader := await self.router.leader(lane)) is None:
            return None
        history = self._history
        asked = list_offsets.ListOffsetsPartition(lane.partition, leader[0], _LATEST)
        topics = [list_offsets.ListOffsetsTopic(lane.topic, [asked])]
        request = list_offsets.Request(-1, int(self.reads_committed), topics)
        # Any client may have been told of that end. Only a deposed leader does not know it.
        is_current = leader[0] >= history.committing_epoch[lane]
        floor = history.committed_end[lane] if is_current and not self.reads_committed else 0
        response = await self.router.call(leader[1], request)
        if response is None or first_code(response):
            self.router.doubt(lane)
            return None
        end = response.topics[0].partitions[0].offset
        earlier = max(self._ends.get(lane, 0), floor)
        # A start inside an open transaction is its end too, and replicas' starts may differ.
        is_start = self.reads_committed and earlier <= history.highest_start[lane]
        if end < earlier and not is_start:
            raise Violation(Invariant.MARKS, f"the end of {lane} went from {earlier} to {end}")
        self._ends[lane] = end
        return end

    async def poll(self, lane, max_bytes):
        """Whether it has moved."""
        position, history = self.positions.get(lane, 0), self._history
        data = await self._fetch(lane, position, max_bytes)
        if data and data.error_code == ErrorCode.OFFSET_OUT_OF_RANGE:
            # A start moves before its files go, and the watcher judges it only afterwards.
            replicas = (self._cluster.replica(each, *lane[:2]) for each in self._cluster.ids)
            start = max(
                history.highest_start[lane], 0, *(r.log.start_offset for r in replicas if r)
            )
            if position >= start:
                raise Violation(Invariant.NO_SKIP, f"{position} is out of the range of {lane}")
            self.positions[lane] = start
            return True
        if data is None or data.error_code:
            self.router.doubt(lane)
            return False
        entries, after = entries_in(data.records or b"", position)
        limit = data.last_stable_offset if self.reads_committed else data.high_watermark
        marks = [data.log_start_offset, data.last_stable_offset, data.high_watermark]
        if marks != sorted(marks) or after > max(limit, position):
            raise Violation(Invariant.MARKS, f"{lane} sent up to {after}, with marks {marks}")
        delivered = visible(entries, data.aborted_transactions or ())
        offsets, end = range(position, after), history.committed_end[lane]
        history.polls.append(Poll(lane, self.reads_committed, offsets, delivered, end))
        self.positions[lane] = after
        return after > position

    async def _fetch(self, lane, position, max_bytes):
        if (leader := await self.router.leader(lane)) is None:
            return None
        asked = fetch.FetchPartition(lane.partition, leader[0], position, -1, -1, max_bytes)
        topics = [fetch.FetchTopic("", lane.topic_id, [asked])]
        request = fetch.Request(
            max_wait_ms=200, min_bytes=1, isolation_level=int(self.reads_committed), topics=topics
        )
        response = await self.router.call(leader[1], request)
        return response and response.responses[0].partitions[0]


def visible(entries, aborted):
    """As Kafka's consumer sifts a reply: from an aborted transaction's start to its marker."""
    waiting = sorted((each.first_offset, each.producer_id) for each in aborted)
    skipping, shown = set(), {}
    for offset, entry in entries.items():
        while waiting and waiting[0][0] <= offset:
            skipping.add(waiting.pop(0)[1])
        if entry.commits is False:
            skipping.discard(entry.transaction_of)
        elif not entry.is_marker and entry.transaction_of not in skipping:
            shown[offset] = entry
    return shown


class GroupMember:
    """It commits rising numbers for a partition of its own, so it knows what must be there."""

    def __init__(self, cluster, partition, history):
        self.router = Router(cluster, f"member-{partition}")
        self._partition = partition
        self._history = history
        self._commits = Commits()
        self._numbers = itertools.count()
        self._member_id = ""
        self._generation = self._highest_generation = -1

    async def run(self):
        while True:
            await self.join()
            while await self.commit() and self.router.random.random() > 0.1:
                await self.router.pause(0.4)

    async def join(self):
        while not await self._try_to_join():
            await self.router.pause()
        # A coordinator that has been deposed without knowing cannot make a new generation.
        if self._generation > self._highest_generation:
            self._highest_generation = self._generation
            await self.check_offset()

    async def check_offset(self):
        commits, found = self._commits, await fetch_offset(self.router, _GROUP, self._partition)
        if found != commits.last_done and found not in commits.unknown:
            detail = f"{self.router.name} finds offset {found} after {commits}"
            raise Violation(Invariant.NO_LOSS, detail)

    async def commit(self):
        number, unanswered = next(self._numbers), self.router.unanswered
        self._commits.unknown.add(number)
        offset = offset_commit.OffsetCommitRequestPartition(self._partition, number)
        topics = [offset_commit.OffsetCommitRequestTopic(TOPIC, partitions=[offset])]
        request = offset_commit.Request(_GROUP, self._generation, self._member_id, topics=topics)
        code, _ = await self._ask(request, 8, first_code)
        if not code:
            self._commits.last_done = number
            if unanswered == self.router.unanswered:
                self._commits.unknown.remove(number)
        return not code

    async def _ask(self, request, version, code_of=None):
        code, response = await self.router.ask_coordinator(_GROUP, GROUP, request, version, code_of)
        if code == ErrorCode.UNKNOWN_MEMBER_ID:
            self._member_id = ""
        return code, response

    async def _try_to_join(self):
        protocols = [join_group.JoinGroupRequestProtocol("only")]
        timeouts = _SESSION_TIMEOUT_MS, _REBALANCE_TIMEOUT_MS
        request = join_group.Request(_GROUP, *timeouts, self._member_id, None, "test", protocols)
        code, joined = await self._ask(request, 7)
        if code in (ErrorCode.NONE, ErrorCode.MEMBER_ID_REQUIRED):
            self._member_id = joined.member_id
        if code:
            return False
        self._generation = joined.generation_id
        everyone = " ".join(sorted(each.member_id for each in joined.members)).encode()
        shares = [
            sync_group.SyncGroupRequestAssignment(m.member_id, everyone) for m in joined.members
        ]
        request = sync_group.Request(_GROUP, self._generation, self._member_id, assignments=shares)
        code, synced = await self._ask(request, 3)
        share = bytes(synced.assignment)
        if not code and self._history.assignments.setdefault(self._generation, share) != share:
            detail = f"generation {self._generation} has two assignments"
            raise Violation(Invariant.ONE_HISTORY, detail)
        return not code
