"""Real bugs, to be put in one at a time. Each is given pytest's `monkeypatch.setattr`."""

from contextlib import suppress

from wirebroker.api.data import produce
from wirebroker.controller import broker_registration, elections
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.coordinator.shard import CoordinatorResult
from wirebroker.coordinator.shard_context import ShardContext
from wirebroker.log.leader_epoch_cache import LeaderEpochCache
from wirebroker.log.log import Log
from wirebroker.protocol.errors import ApiError
from wirebroker.replica import follower_log
from wirebroker.replica.leader_state import LeaderState
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_fetcher import ReplicaFetcher
from wirebroker.txn.shard import TransactionShard


def high_watermark_raised_early(patch):
    def held_by_any(self, image, leader_end, now_ms):
        return min(leader_end, max(each.end_offset for each in self.followers.values()))

    patch(LeaderState, "min_replicated_offset", held_by_any)


def truncation_by_high_watermark(patch):
    fetch, cut_at = ReplicaFetcher._fetch, {}

    async def cut_then_fetch(self, newcomer):
        for key, replica in list(self._partitions.items()):
            epoch, has_tail = (
                replica.state.leader_epoch,
                replica.high_watermark < replica.log.end_offset,
            )
            if cut_at.get((self, key)) != epoch and has_tail:

                def check(replica=replica, epoch=epoch):
                    replica.check_readable(epoch)

                with suppress(ApiError):
                    check()
                    await self._truncate(replica, replica.high_watermark, check)
            cut_at[self, key] = epoch
        return await fetch(self, newcomer)

    patch(ReplicaFetcher, "_fetch", cut_then_fetch)
    patch(follower_log, "last_fetched_epoch", lambda log: -1)


def marker_before_its_prepare_commits(patch):
    def release_at_once(self):
        while self._effects:
            self._effects.popleft()[1]()

    patch(ShardContext, "_release_effects", release_at_once)


def joining_the_isr_early(patch):
    def propose_whoever_fetches(self, image, node_id, high_watermark):
        if self.pending_isr or node_id in self.state.isr or not self._is_eligible(image, node_id):
            return False
        self.pending_isr = {each: image.nodes[each].epoch for each in (*self.state.isr, node_id)}
        return True

    patch(LeaderState, "maybe_expand_isr", propose_whoever_fetches)


def electing_from_outside_the_isr(patch):
    elect = elections._with_new_leader

    def elect_any(draft, state):
        active = [each for each in state.replicas if draft.image.is_active(state, each)]
        if active and active[0] not in state.isr:
            state = state._replace(isr=(active[0], *state.isr))
        return elect(draft, state)

    patch(elections, "_with_new_leader", elect_any)


def unclean_restart_keeps_its_place(patch):
    change = broker_registration._change_nodes

    def trust_everyone(draft, nodes, restarted=(), damaged=()):
        change(draft, nodes, restarted)

    patch(broker_registration, "_change_nodes", trust_everyone)


def follower_keeps_no_producer_state(patch):
    copy = Log.append_as_follower

    def copy_and_forget(self, batch, now_ms):
        copy(self, batch, now_ms)
        if not (batch.header.is_transactional or batch.header.is_control):
            self.producers.states.pop(batch.header.producer_id, None)

    patch(Log, "append_as_follower", copy_and_forget)


def acks_all_does_not_wait(patch):
    patch(produce, "DelayedProduce", lambda *_: None)


def coordinator_replies_before_the_commit(patch):
    async def do_not_wait(self, hosted):
        pass

    patch(CoordinatorRuntime, "_await_commit", do_not_wait)


def new_coordinator_drops_prepared_transactions(patch):
    patch(TransactionShard, "on_loaded", lambda self: CoordinatorResult(None))


def new_leader_tells_of_its_lagging_watermark(patch):
    patch(Partition, "is_high_watermark_current", True)


def aborts_are_sought_in_one_segment(patch):
    find = Log.collect_aborted_transactions

    def find_nearby(self, first_offset, end_offset):
        firsts = self.segments_from(first_offset)[0].transaction_index.columns[2]
        return (each for each in find(self, first_offset, end_offset) if each[1] in firsts)

    patch(Log, "collect_aborted_transactions", find_nearby)


def last_batch_of_a_segment_is_skipped(patch):
    stretch = Log.find_slice

    def skip_last(self, offset, limit, *, skips_filler=True):
        found = stretch(self, offset, limit, skips_filler=skips_filler)
        is_last = found and found.position + found.first_batch_size == found.segment.size
        if skips_filler and is_last and found.segment.next_offset < limit:
            return stretch(self, found.segment.next_offset, limit)
        return found

    patch(Log, "find_slice", skip_last)


def follower_goes_on_past_a_purge(patch):
    patch(follower_log, "may_have_missed_purge", lambda replica, data: False)


def compaction_forgets_where_epochs_end(patch):
    patch(LeaderEpochCache, "is_epoch_start", lambda self, offset: False)


def compaction_ignores_replication(patch):
    """Both of those. A follower is cut back to the start of a gap, and goes on from there."""
    follower_goes_on_past_a_purge(patch)
    compaction_forgets_where_epochs_end(patch)
    patch(follower_log, "was_compacted_beyond", lambda replica, offset: False)
