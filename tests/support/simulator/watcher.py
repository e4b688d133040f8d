"""Looks into each replica whenever it changes, and notes all that a high watermark passes."""

from functools import partial

import trio

from tests.support.simulator.history import Invariant, Lane, Violation, entries_in, fates
from tests.support.simulator.host import running_host, true_time_ms


def lane_of(replica):
    return Lane(*replica.log.partition, replica.log.topic_id)


def is_compacted(replica):
    return "compact" in replica.log.settings.cleanup_policy


def stored_entries(replica, first=0, end=2**63):
    """Straight from its files, which the disk does not count as an operation."""
    log, entries = replica.log, {}
    for segment in log.segments_from(first):
        (data,) = log.directory.disk.contents(segment.path).values()
        entries |= entries_in(data, first, end)[0]
    return entries


def _may_be_compacted(committed, offset):
    entry, counts = committed[offset], fates(committed)
    is_replaced = any(n > offset and counts[n] and committed[n].key == entry.key for n in counts)
    return is_replaced or entry.value is None or not counts.get(offset)


class Watcher:
    def __init__(self, cluster, history):
        self._cluster = cluster
        self._history = history
        self._checked = {}  # For each replica, the watermark up to which it has been read.
        self._written = {}  # For each leader, how far it has been searched for markers.
        self._extents = {}  # For each replica, its end and its epochs when it was last seen.
        self._latest = {}  # By a broker's metadata, then by lane: the replica last seen there.
        self._emptied = {}  # For a replica that has just been emptied, the one that it replaces.
        self._caches = set()
        self._cache_of = {}
        self._violation = None
        self._has_violation = trio.Event()

    async def run(self):
        """Raises here, since an exception inside a broker would be taken for that broker's."""
        self._cluster.became_ready.connect(self._find_brokers)
        self._find_brokers()
        await self._has_violation.wait()
        self.check()

    def check(self):
        if self._violation:
            raise self._violation

    def _find_brokers(self):
        cluster = self._cluster
        for parts in map(cluster.parts, filter(cluster.is_ready, cluster.ids)):
            if parts.metadata not in self._caches:
                self._caches.add(parts.metadata)
                parts.metadata.changed.connect(partial(self._find_replicas, parts))
                find_soon = partial(cluster.tasks.start_soon, self._find_emptied, parts)
                parts.replicas.deleted.connect(find_soon)
                self._find_replicas(parts)

    async def _find_emptied(self, parts):
        """A follower that empties its log gets a new replica, with no change to the image."""
        running_host.set(None)
        self._find_replicas(parts)

    def _find_replicas(self, parts):
        earlier = self._latest.get(parts.metadata, {})
        self._latest[parts.metadata] = {lane_of(replica): replica for replica in parts.replicas}
        for lane, replica in self._latest[parts.metadata].items():
            if replica not in self._checked:
                if lane in earlier and earlier[lane].state is replica.state:
                    self._emptied[replica] = earlier[lane]
                self._checked[replica], self._cache_of[replica] = 0, parts.metadata
                look = partial(self._look, parts.host, parts.host.disk.life, replica)
                replica.changed.connect(look)
                look()

    def _look(self, host, life, replica):
        is_alive = host.is_alive and host.disk.life == life
        if is_alive and not replica.log.is_closed and self._violation is None:
            who = f"{lane_of(replica)} on broker {host.party}"
            try:
                self._check_marks(who, replica)
                self._note_committed(who, replica)
                self._check_start(who, replica)
                self._check_truncation(who, replica)
                self._check_emptying(who, replica)
                self._check_leader(who, replica)
                self._check_follower(who, replica)
                self._note_markers(replica)
            except Violation as violation:
                self._cluster.note(str(violation))
                self._violation = violation
                self._has_violation.set()

    def _check_marks(self, who, replica):
        log = replica.log
        marks = [log.start_offset, replica.last_stable_offset, replica.high_watermark]
        if (marks := [*marks, log.end_offset]) != sorted(marks):
            raise Violation(Invariant.MARKS, f"{who} has them out of order: {marks}")

    def _note_committed(self, who, replica):
        history, lane = self._history, lane_of(replica)
        first, end = max(self._checked[replica], replica.log.start_offset), replica.high_watermark
        self._checked[replica] = end
        if first >= end:
            return
        committed, held = history.committed[lane], stored_entries(replica, first, end)
        for offset, entry in held.items():
            history.committed_at.setdefault((lane, offset), trio.current_time())
            if committed.setdefault(offset, entry) != entry:
                detail = f"{who} has {entry} at {offset}, where {committed[offset]} was committed"
                raise Violation(Invariant.ONE_HISTORY, detail)
        if len(held) < end - first and not is_compacted(replica):
            raise Violation(Invariant.NO_LOSS, f"{who} has a hole between {first} and {end}")
        if end > history.committed_end[lane]:
            history.committed_end[lane] = end
            history.committing_epoch[lane] = replica.state.leader_epoch

    def _check_start(self, who, replica):
        history, lane, start = self._history, lane_of(replica), replica.log.start_offset
        if start <= history.highest_start[lane]:
            return
        settings = replica.log.settings
        expired_ms = true_time_ms() + history.clock_lead_ms - settings.retention_ms
        committed = history.committed[lane]
        for offset in range(max(history.highest_start[lane], history.deleted_before[lane]), start):
            entry = committed.get(offset)
            is_deletable = entry and "delete" in settings.cleanup_policy
            if not is_deletable or not (
                entry.timestamp < expired_ms
                or (is_compacted(replica) and _may_be_compacted(committed, offset))
            ):
                raise Violation(Invariant.NO_LOSS, f"{who} has deleted {entry} at {offset}")
        history.highest_start[lane] = start

    def _check_truncation(self, who, replica):
        """An offset and a leader epoch name one record, so those say whether it was committed."""
        history, lane, log = self._history, lane_of(replica), replica.log
        history.highest_purge[lane] = max(history.highest_purge[lane], log.purge_offset)
        end, starts = self._extents.get(replica, (0, ()))
        self._extents[replica] = log.end_offset, log.epochs.entries  # A cut makes a new list.
        if log.end_offset < end and (entry := history.committed[lane].get(log.end_offset)):
            epochs = [each.epoch for each in starts if each.offset <= log.end_offset]
            if epochs[-1:] == [entry.leader_epoch]:
                detail = f"{who} is cut from {end} to {log.end_offset}, and loses {entry}"
                raise Violation(Invariant.NO_COMMITTED_CUT, detail)

    def _check_emptying(self, who, replica):
        """Only a log that has missed a deletion or a purge may be copied again."""
        old, history, lane = self._emptied.pop(replica, None), self._history, lane_of(replica)
        if old is None or old.log.directory is not replica.log.directory:
            return
        start = max(old.log.start_offset, replica.log.start_offset, history.highest_start[lane])
        if start < old.high_watermark and old.log.end_offset >= history.highest_purge[lane]:
            detail = f"{who} is emptied of offsets {start} to {old.high_watermark}"
            raise Violation(Invariant.NO_COMMITTED_CUT, detail)

    def _check_leader(self, who, replica):
        """One that has been deposed without knowing may well be behind."""
        lane, end = lane_of(replica), replica.log.end_offset
        is_current = replica.state.leader_epoch >= self._history.committing_epoch[lane]
        if replica.is_leader and is_current and end < self._history.committed_end[lane]:
            detail = f"{who} leads and ends at {end}, below {self._history.committed_end[lane]}"
            raise Violation(Invariant.NO_LOSS, detail)

    def _check_follower(self, who, replica):
        """While this run of its broker is in the ISR, it could be made the leader at any moment."""
        image, lane = self._cluster.registry.image, lane_of(replica)
        metadata = self._cache_of[replica]
        is_known = lane.topic_id in image.topic_names and image.has_partition(*lane[:2])
        if is_known and image.nodes[metadata.node_id].epoch == metadata.broker_epoch:
            end, wanted = replica.log.end_offset, self._history.committed_end[lane]
            if metadata.node_id in image.partition(*lane[:2]).isr and end < wanted:
                detail = f"{who} is in the ISR and ends at {end}, below {wanted}"
                raise Violation(Invariant.NO_LOSS, detail)

    def _note_markers(self, replica):
        end = replica.log.end_offset
        first, self._written[replica] = self._written.get(replica, end), end
        has_written = replica.is_leader and first < end
        for entry in stored_entries(replica, first).values() if has_written else ():
            if entry.is_marker:
                outcome = entry.transaction_of, entry.producer_epoch, entry.commits
                self._history.revealed_at.setdefault(outcome, trio.current_time())
