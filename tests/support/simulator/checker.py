"""The verdict on a history, once the cluster has healed and everything has been read again."""

import math
from collections import defaultdict

from tests.support.simulator.consumers import visible
from tests.support.simulator.history import Invariant, Outcome, Violation, fates
from tests.support.simulator.host import START_OF_TIME_MS
from tests.support.simulator.plan import Cleanup
from tests.support.simulator.watcher import is_compacted, lane_of, stored_entries
from wirebroker.protocol.topics import TRANSACTIONS_TOPIC
from wirebroker.txn.records import SERDE, from_record
from wirebroker.txn.transaction import TransactionState


class Checker:
    def __init__(self, history, plan):
        self._history = history
        self._compacts = Cleanup.COMPACTION in plan.cleanup  # The topic that consumers read.
        self._expiration_ms = plan.producer_expiration_ms
        self._fates = defaultdict(dict)
        self._offsets = defaultdict(list)  # By `_name_of` each record.
        for lane, entries in history.committed.items():
            self._fates[lane] = fates(entries)
            for offset, entry in sorted(entries.items()):
                if not (entry.is_marker or lane.topic.startswith("__")):
                    self._offsets[_name_of(lane, entry)].append(offset)

    def check_writes(self):
        history = self._history
        sent = {_name_of(write.lane, write) for write in history.writes}
        for name in self._offsets:
            if name not in sent:
                raise Violation(Invariant.NO_DUPLICATE, f"nobody sent {name}")
        last_offsets = {}
        for write in history.writes:
            offsets = self._offsets_of(write)
            if write.outcome is Outcome.DONE and write.offset not in offsets:
                invariant = Invariant.ONE_HISTORY if offsets else Invariant.NO_LOSS
                raise Violation(invariant, f"{write} was acknowledged, and is at {offsets}")
            if write.outcome is Outcome.REFUSED and offsets:
                raise Violation(Invariant.NO_DUPLICATE, f"{write} was refused, and is at {offsets}")
            # A replica that began after a record was deleted cannot know a retry of it.
            kept = [each for each in offsets[:-1] if each >= history.highest_start[write.lane]]
            if offsets and self._may_have_outlived_its_producer(write, offsets[-1]):
                continue
            if kept:
                raise Violation(Invariant.NO_DUPLICATE, f"{write} is at {offsets}")
            if write.order and offsets:
                stream = write.lane, write.order[0]
                if offsets[0] < last_offsets.get(stream, 0):
                    raise Violation(Invariant.NO_DUPLICATE, f"{write} overtook an earlier one")
                last_offsets[stream] = offsets[0]

    def _may_have_outlived_its_producer(self, write, offset):
        """A retry that comes after producer.id.expiration.ms is taken for a new batch."""
        history = self._history
        committed_ms = START_OF_TIME_MS + 1000 * history.committed_at[write.lane, offset]
        age_ms = committed_ms + history.clock_lead_ms - write.timestamp
        return write.order and age_ms >= self._expiration_ms

    def check_polls(self):
        for poll in self._history.polls:
            committed, fate_of = self._history.committed[poll.lane], self._fates[poll.lane]
            for offset in poll.offsets:
                entry, fate = committed.get(offset), fate_of.get(offset)
                where = f"{entry} at {offset} of {poll.lane}"
                if offset in poll.delivered:
                    if poll.delivered[offset] != entry:
                        detail = f"a consumer got {poll.delivered[offset]}, not {where}"
                        raise Violation(Invariant.ONE_HISTORY, detail)
                    if poll.reads_committed and not fate:
                        raise Violation(Invariant.WHOLE_TRANSACTIONS, f"a consumer got {where}")
                elif offset in fate_of and not self._may_be_passed_over(poll, offset):
                    raise Violation(Invariant.NO_SKIP, f"a consumer passed over {where}")

    def _may_be_passed_over(self, poll, offset):
        committed, fate_of = self._history.committed[poll.lane], self._fates[poll.lane]
        if fate_of[offset] is False:
            return poll.reads_committed or self._compacts
        entry = committed[offset]
        later = (each for each in range(offset + 1, poll.committed_end) if fate_of.get(each))
        is_replaced = any(committed[each].key == entry.key for each in later)
        return self._compacts and (is_replaced or entry.value is None)

    def check_transactions(self, last_offsets):
        """`last_offsets` has, for each transactional id, its group's offset at the very end."""
        for name, transactions in self._history.transactions.items():
            counted = [t.number for t in transactions if self._has_committed(t) and t.has_offsets]
            told = [offset for asker, offset in self._history.stable_offsets if asker == name]
            if last_offsets[name] != max(counted, default=-1) or set(told) - {-1, *counted}:
                detail = f"{name} committed offsets {counted}, and was told of {told}"
                raise Violation(Invariant.WHOLE_TRANSACTIONS, detail)

    def check_decisions(self):
        """Until a decision is committed, the next coordinator may decide otherwise."""
        history, decided_at = self._history, {}
        for (lane, offset), time_s in history.committed_at.items():
            entry = history.committed[lane][offset]
            if lane.topic == TRANSACTIONS_TOPIC and entry.value:
                _, stored = from_record(SERDE.decode(entry.key, entry.value))
                if stored.is_prepared:
                    outcome = *stored.producer, stored.state is TransactionState.PREPARE_COMMIT
                    decided_at.setdefault(outcome, time_s)
        for outcome, time_s in history.revealed_at.items():
            if time_s < decided_at.get(outcome, math.inf):
                detail = f"a marker or a reply showed {outcome} before its PREPARE was committed"
                raise Violation(Invariant.WHOLE_TRANSACTIONS, detail)

    def _has_committed(self, transaction):
        found = {
            self._fates[write.lane][offset]
            for write in transaction.writes
            for offset in self._offsets_of(write)
        }
        allowed = {
            Outcome.DONE: [{True}],
            Outcome.UNKNOWN: [{True}, {False}],
            Outcome.REFUSED: [{False}, set()],
        }
        if found not in allowed[transaction.commit]:
            raise Violation(Invariant.WHOLE_TRANSACTIONS, f"{transaction} has ended as {found}")
        return found == {True}

    def check_replica(self, node_id, replica):
        """It has caught up, so its files must say all that was ever committed and may be kept."""
        lane, log = lane_of(replica), replica.log
        who, end = f"{lane} on broker {node_id}", self._history.committed_end[lane]
        if log.end_offset != end:
            raise Violation(Invariant.NO_LOSS, f"{who} ends at {log.end_offset}, not {end}")
        held = stored_entries(replica, log.start_offset)
        wanted = {n: e for n, e in self._history.committed[lane].items() if n >= log.start_offset}
        if is_compacted(replica):
            differences = (held.items() - wanted.items()) | (_table(held) ^ _table(wanted))
        else:
            differences = held.items() ^ wanted.items()
        if differences:
            raise Violation(Invariant.REPLICAS_AGREE, f"{who} differs in {differences}")
        shown = visible(held, log.collect_aborted_transactions(log.start_offset, end))
        if wrong := shown.keys() ^ {offset for offset in held if self._fates[lane].get(offset)}:
            detail = f"{who} has the wrong outcome for the transactions at {sorted(wrong)}"
            raise Violation(Invariant.REPLICAS_AGREE, detail)

    def check_epochs(self, node_id, replica):
        """Also of the records that it has never held, since a follower may ask about those."""
        lane, log = lane_of(replica), replica.log
        for offset, entry in self._history.committed[lane].items():
            if offset >= log.start_offset and log.epochs.epoch_at(offset) != entry.leader_epoch:
                detail = (
                    f"{lane} on broker {node_id} has {log.epochs.entries}, not {entry} at {offset}"
                )
                raise Violation(Invariant.EPOCHS_AGREE, detail)

    def _offsets_of(self, write):
        return self._offsets.get(_name_of(write.lane, write), [])


def _name_of(lane, record):
    return lane, record.key, record.value, record.timestamp


def _table(entries):
    """What a reader of a compacted log ends up with."""
    counts = fates(entries)
    last = {entries[n].key: (n, entries[n]) for n in sorted(counts) if counts[n]}
    return {each for each in last.values() if each[1].value is not None}
