"""The life of records in flight."""

from random import Random

import pytest

from tests.share.desk import LOCK_MS, Desk
from tests.support.share_requests import ACCEPT, GAP, REJECT, RELEASE, RENEW
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages.share_acknowledge import AcknowledgementBatch
from wirebroker.share.acquisition import MAX_OVERSHOOT
from wirebroker.share.state_batches import StateBatch, combine


def test_a_batch_is_finished_unless_the_limit_is_exact():
    desk = Desk(5, 5, 5)
    assert desk.take(most=2) == [(0, 4, 1)]
    assert desk.take(most=2, exact=True) == [(5, 6, 1)]
    assert list(desk.sent) == [5, 6, 7, 8, 9]
    assert desk.take() == [(7, 9, 1), (10, 14, 1)]


def test_a_huge_batch_goes_out_in_parts():
    desk = Desk(MAX_OVERSHOOT + 50, locks=10_000)
    assert desk.take(most=10) == [(0, MAX_OVERSHOOT + 9, 1)]
    assert desk.take() == [(MAX_OVERSHOOT + 10, MAX_OVERSHOOT + 49, 1)]


def test_a_release_takes_effect_only_once_it_is_saved():
    desk = Desk(3)
    desk.take()
    desk.say(RELEASE, 1, 1, save=False)
    assert desk.take("b") == []
    desk.save()
    assert desk.take("b") == [(1, 1, 2)]


def test_a_lock_lapses_unless_it_is_renewed():
    desk = Desk(3)
    desk.take()
    desk.pass_time(LOCK_MS - 1)
    desk.say(RENEW, 1, 1)
    desk.pass_time(1)
    assert desk.take("b") == [(0, 0, 2), (2, 2, 2)]
    with pytest.raises(ApiError, match="INVALID_RECORD_STATE"):
        desk.say(ACCEPT, 0, 0)
    desk.say(ACCEPT, 1, 1)


def test_a_refused_acknowledgement_changes_nothing():
    desk = Desk(2, 2)
    desk.take(most=2), desk.take("b")
    batches = [AcknowledgementBatch(0, 1, [ACCEPT]), AcknowledgementBatch(2, 2, [ACCEPT])]
    with pytest.raises(ApiError, match="no acquisition lock on offset 2"):
        desk.window.acknowledge("a", batches, 0)
    desk.pass_time(LOCK_MS)
    assert desk.take() == [(0, 1, 2), (2, 3, 2)]


def test_a_failing_lot_is_halved_until_a_record_is_tried_alone():
    desk, tries = Desk(8), []
    while desk.window.start_offset == 0:
        ((first, last, count), *_) = desk.take()
        tries.append((last - first + 1, count))
        desk.say(RELEASE, first, last)
    assert tries == [(8, 1), (8, 2), (8, 3), (4, 4), (1, 5)]
    assert desk.window.start_offset == 1


def test_one_stuck_record_fills_the_window():
    desk = Desk(60, 60, 60, locks=100)
    assert desk.take() == [(0, 119, 1)]
    desk.say(ACCEPT, 1, 119)
    assert desk.take() == []
    desk.say(REJECT, 0, 0)
    assert desk.take() == [(120, 179, 1)]


def test_what_compaction_has_taken_is_passed_over():
    desk = Desk()
    desk.append(2, after_gap=10**9)
    assert desk.take() == [(10**9, 10**9 + 1, 1)]
    desk.say(ACCEPT, 10**9, 10**9 + 1)
    assert desk.window.start_offset == 10**9 + 2


def test_a_log_start_that_overtakes_locks_makes_their_verdicts_needless():
    desk = Desk(4, 4)
    desk.take()
    desk.window.advance_start_offset(6)
    desk.say(RELEASE, 0, 7)
    assert desk.take() == [(6, 7, 2)]


@pytest.mark.parametrize("seed", range(12))
def test_each_record_has_one_holder_and_one_end(seed):
    random, limit = Random(seed), 2 + seed % 4
    desk = Desk(limit=limit, locks=100)
    records, held, counts, ended = set(), {}, {}, set()

    def let_go(offsets):
        ended.update(offset for offset in offsets if counts[offset] >= limit)
        for offset in offsets:
            del held[offset]

    def take(member):
        most, exact = random.choice([1, 4, 500]), random.random() < 0.5
        sizes = {"lot": random.choice([1, 9]), "max_bytes": random.choice([1, 400, 10**6])}
        acquired = desk.take(member, most, exact=exact, **sizes)
        taken = {n: count for first, last, count in acquired for n in range(first, last + 1)}
        assert not exact or len(taken) <= most
        for offset, count in taken.items():
            assert offset not in held
            assert offset not in ended
            assert count == counts.get(offset, 0) + 1 <= limit
            assert offset not in records or desk.sent[offset] == b"%d" % offset
            held[offset], counts[offset] = member, count

    def judge(offset, verdict):
        desk.say(verdict if offset in records else GAP, offset, offset, held[offset])
        if verdict != RELEASE or offset not in records:
            ended.add(offset)
        let_go([offset])

    for _ in range(120):
        dice = random.random()
        if dice < 0.15:
            size = random.randint(1, 6)
            desk.append(size, after_gap=random.choice([0, 0, 0, 3, 200]))
            records.update(range(desk.log.end_offset - size, desk.log.end_offset))
        elif dice < 0.45:
            take(random.choice("ab"))
        elif dice < 0.5:
            desk.pass_time(LOCK_MS)
            let_go(list(held))
        elif dice < 0.54:  # A new leader knows nothing of locks, nor of those deliveries.
            desk.reload()
            counts.update({offset: counts[offset] - 1 for offset in held})
            held.clear()
        elif held:
            judge(random.choice(list(held)), random.choice([ACCEPT, RELEASE, RELEASE, REJECT]))
        assert all(offset in ended for offset in records if offset < desk.window.start_offset)
        complete = sum(span.size for span in desk.window.batches if span.is_complete)
        assert desk.window.pending_update().complete_count == complete
    for _ in range(1000):
        for offset in list(held):
            judge(offset, ACCEPT)
        if desk.window.start_offset == desk.log.end_offset:
            break
        take("a")
    assert records <= ended


@pytest.mark.parametrize("seed", range(5))
def test_combined_runs_keep_the_latest_word_on_each_offset(seed):
    random = Random(seed)
    for _ in range(40):
        firsts, start = random.choices(range(30), k=random.randrange(8)), random.randrange(-1, 20)
        runs = [
            StateBatch(n, n + random.randrange(8), random.choice([0, 2, 4]), random.randint(1, 3))
            for n in firsts
        ]
        expected = {}
        for first, last, state, count in runs:
            for offset in range(max(first, start), last + 1):
                expected[offset] = max(expected.get(offset, ()), (count, state))

        combined = combine(runs, start)

        found = [
            (n, (r.delivery_count, r.state)) for r in combined for n in range(r.first, r.last + 1)
        ]
        assert found == sorted(expected.items())
        assert len(combined) == sum(expected.get(n - 1) != word for n, word in expected.items())
