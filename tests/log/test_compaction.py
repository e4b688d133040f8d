"""What a cleaning keeps and removes, and when a log is due for one."""

import tracemalloc
from dataclasses import replace
from random import Random

import pytest

from tests.log.compacting import NOW_MS, RETENTION_MS, Compacted, build
from tests.support.batches import values_in
from tests.support.fake_log import first_found
from wirebroker.host.disk import FileRegion
from wirebroker.log import checkpoint, retention, timestamps
from wirebroker.log.compaction.segment_reader import CleaningAborted
from wirebroker.log.compaction.swap import recover_interrupted_swap
from wirebroker.log.steps import run_blocking
from wirebroker.records.batch import DELETE_HORIZON, LOG_APPEND_TIME, Codec, assemble_batch

ROOM_FOR_THREE_KEYS = 96


@pytest.fixture
def topic():
    return Compacted()


def horizon_of(header):
    return header.base_timestamp if header.attributes & DELETE_HORIZON else None


def test_each_key_keeps_its_last_value_at_its_offset_and_the_start_stays(topic):
    for text in ("a=1 b=1", "a=2 c=1", "b=2"):
        topic.write(text)
        topic.roll()

    topic.clean()

    assert topic.text() == "2:a=2 3:c=1 4:b=2"
    assert (topic.log.start_offset, topic.log.end_offset) == (0, 5)
    topic.check_files()


def test_the_active_segment_is_neither_cleaned_nor_consulted(topic):
    topic.write("a=1 a=2")
    topic.roll()
    topic.write("a=3 a=4")

    for turn in topic.turns():
        run_blocking(turn)

    assert topic.text() == "1:a=2 2:a=3 3:a=4"


def test_records_without_a_key_go_and_an_empty_key_is_a_key(topic):
    topic.append(build([(None, b"1"), (b"", b"2"), (b"", b""), (None, b"4")]))

    topic.clean()

    assert {offset: read[:2] for offset, read in topic.records().items()} == {2: (b"", b"")}


@pytest.mark.parametrize("value_bytes", [50, 50_000])
@pytest.mark.parametrize("log_append_time", [False, True])
@pytest.mark.parametrize("codec", Codec)
def test_survivors_keep_their_codec_headers_and_times(topic, codec, log_append_time, value_bytes):
    value = Random(1).randbytes(value_bytes // 2) + bytes(value_bytes // 2)
    pairs = [(b"a", value), (b"b", value), (b"c", None), (b"a", value), (b"d", value)]
    batch = build(pairs, codec=codec)
    if log_append_time:
        attributes = batch.header.attributes | LOG_APPEND_TIME
        batch = assemble_batch(
            replace(batch.header, attributes=attributes, max_timestamp=77), batch.body
        )
    topic.append(batch)
    topic.write("d=2")
    before = topic.records()

    topic.clean()

    assert topic.records() == {offset: before[offset] for offset in (1, 2, 3, 5)}
    header = topic.headers()[0]
    assert (header.codec, header.last_offset) == (codec, 4)
    assert header.max_timestamp == (77 if log_append_time else 1003)


def test_a_search_by_time_finds_only_survivors(topic):
    topic.write("a=1 b=1", timestamp=9000)
    topic.roll()
    topic.write("a=2 b=2 c", timestamp=2000)

    topic.clean()

    assert first_found(timestamps.batches_at_or_after(topic.log, 2001))[:2] == (3, 2001)
    assert first_found(timestamps.batches_with_max_timestamp(topic.log))[:2] == (4, 2002)


def test_tombstone_clock_only_the_first_cleanings_stamp_counts(topic):
    topic.write("a=1 b=1")
    topic.write("a")
    topic.clean()
    assert horizon_of(topic.headers()[2]) == NOW_MS + RETENTION_MS

    topic.restart(without_checkpoint=True)
    topic.clean_later(RETENTION_MS - 1)
    assert topic.text() == "1:b=1 2:a"

    topic.clean_later(1)
    assert topic.text() == "1:b=1"


def test_a_tombstone_that_is_kept_for_ever_keeps_its_time():
    topic = Compacted({"delete.retention.ms": 2**63 - 1})
    topic.write("a")
    topic.clean()
    topic.clean_later(10**15)

    assert topic.records()[0][:3] == (b"a", None, 1000)


def test_open_transaction_holds_the_cleaner_back_and_its_abort_displaces_nothing(topic):
    topic.write("a=1 a=2")
    topic.roll()
    topic.write_in_transaction("a=draft", producer=1)
    topic.write("b=1 b=2")
    topic.clean()
    assert topic.text() == "1:a=2 2:a=draft 3:b=1 4:b=2"

    topic.end(1, commit=False)
    topic.clean()
    assert topic.text() == "1:a=2 4:b=2"


def test_a_transaction_is_known_as_aborted_while_its_marker_is_in_the_active_segment(topic):
    topic.write("a=1")
    topic.write_in_transaction("a=draft", producer=1)
    topic.roll()
    topic.end(1, commit=False)

    for turn in topic.turns():
        run_blocking(turn)

    assert topic.text() == "0:a=1"


def test_emptied_batch_of_a_live_producer_keeps_its_sequence(topic):
    topic.write("a=1", producer=1, sequence=0)
    topic.write("a=2 b=1", producer=1, sequence=1, codec=Codec.GZIP)
    topic.write("a=3 b=2")
    topic.clean()
    assert {offset: h.record_count for offset, h in topic.headers().items()} == {1: 0, 3: 2}

    topic.restart(without_checkpoint=True)
    assert topic.log.producers.states[1].next_sequence == 3

    topic.forget_producers()
    topic.clean_later()
    assert 1 not in topic.headers()


@pytest.mark.parametrize("commit", [True, False])
def test_a_marker_is_stamped_once_its_data_is_gone_and_goes_after_that(topic, commit):
    topic.write_in_transaction("a=1", producer=1)
    topic.end(1, commit=commit)
    topic.write("a=2")
    topic.forget_producers()

    topic.clean()
    assert horizon_of(topic.headers()[1]) is None
    assert len(list(topic.log.collect_aborted_transactions(0, 9))) == (0 if commit else 1)

    topic.clean_later(10)
    assert horizon_of(topic.headers()[1]) == NOW_MS + 10 + RETENTION_MS
    assert not list(topic.log.collect_aborted_transactions(0, 9))
    assert not [name for name in topic.names() if name.endswith(".txnindex")]

    topic.clean_later(RETENTION_MS - 1)
    assert topic.markers() == [1]
    topic.clean_later(1)
    assert topic.markers() == []


def test_a_marker_stays_for_as_long_as_its_data_does(topic):
    topic.write_in_transaction("a=1", producer=1)
    topic.end(1, commit=True)
    topic.forget_producers()

    for _ in range(3):
        topic.clean_later(RETENTION_MS)

    assert (topic.text(), topic.markers()) == ("0:a=1", [1])


def test_the_marker_that_fences_a_live_producer_stays(topic):
    topic.write_in_transaction("a=1", producer=1)
    topic.end(1, commit=False, epoch=1)

    for _ in range(4):
        topic.clean_later(RETENTION_MS)
    topic.restart(without_checkpoint=True)

    state = topic.log.producers.states[1]
    assert (topic.text(), state.epoch, state.coordinator_epoch) == ("", 1, 7)


def test_a_transaction_whose_start_retention_took_is_not_reopened_by_recovery(topic):
    topic.write_in_transaction("a=1", producer=1)
    topic.roll()
    topic.end(1, commit=True)
    run_blocking(checkpoint.write_start_offset(topic.log, 1))
    run_blocking(retention.delete_old_segments(topic.log, 2, NOW_MS))
    topic.forget_producers()

    for _ in range(4):
        topic.clean_later(RETENTION_MS)
    topic.restart(without_checkpoint=True)

    assert topic.log.producers.last_stable_offset(6) == topic.log.end_offset == 6


def test_small_segments_are_merged_up_to_the_segment_size():
    topic = Compacted({"internal.segment.bytes": 400})
    for number in range(12):
        topic.write(f"key{number}=1")
        topic.roll()
    before = topic.records()

    topic.clean()

    assert [segment.base_offset for segment in topic.log.segments] == [0, 5, 10, 12]
    assert topic.records() == before
    topic.check_files()


def test_a_read_passes_over_a_segments_empty_end_unless_nothing_readable_follows():
    topic = Compacted({"internal.segment.bytes": 150})
    for text in ("b=1", "a=1", "a=2", "a=3"):
        topic.write(text)
    topic.clean()

    assert topic.log.find_slice(1, limit=4).segment.base_offset == 2
    assert topic.log.find_slice(1, limit=2).segment.base_offset == 0
    topic.check_files()


def test_the_dirty_ratio_decides_and_progress_survives_a_restart():
    topic = Compacted({"min.cleanable.dirty.ratio": 0.5})
    topic.write("a=1")
    topic.write("b=1")
    topic.clean()
    topic.restart(power_cut=True)
    for expected in (None, None, range(2, 5)):
        topic.write("c=1")
        topic.roll()
        assert topic.due() == expected


def test_progress_is_void_once_recovery_has_cut_the_log_below_it(topic):
    topic.write("a=1")
    topic.write("b=1 c=1")
    topic.clean()
    path = topic.log.segments[0].path
    topic.disk.overwrite(path, topic.disk.contents(path)[path][:-1])
    topic.restart()
    topic.write("a=2 d=1 e=1")

    topic.clean()

    assert topic.text() == "1:a=2 2:d=1 3:e=1"


def test_min_lag_spares_a_segment_with_a_young_record_and_all_after_it():
    topic = Compacted({"min.compaction.lag.ms": 100})
    for age_ms in (100, 99, 500):
        topic.write("a=1", timestamp=NOW_MS - age_ms)
        topic.roll()

    assert topic.due() == range(1)
    topic.now_ms += 1
    assert topic.due() == range(3)


def test_max_lag_overrides_the_dirty_ratio():
    topic = Compacted({"max.compaction.lag.ms": 100, "min.cleanable.dirty.ratio": 1})
    topic.write("a=1", timestamp=NOW_MS - 100)
    topic.roll()

    assert topic.due() is None
    topic.now_ms += 1
    assert topic.due() == range(1)


@pytest.mark.parametrize("buffer_bytes", [-1, ROOM_FOR_THREE_KEYS])
def test_more_keys_than_fit_take_several_passes_even_within_one_batch(topic, buffer_bytes):
    topic.write(" ".join(f"k{number % 10}={number}" for number in range(30)))

    topic.clean(buffer_bytes)

    assert topic.text() == " ".join(f"{n}:k{n % 10}={n}" for n in range(20, 30))


def test_a_tombstone_is_not_stamped_by_a_pass_that_had_no_room_for_its_key():
    topic = Compacted({"delete.retention.ms": 0})
    topic.write("a=1 b=1 c=1 d=1 d")

    topic.clean(ROOM_FOR_THREE_KEYS)

    assert topic.text() == "0:a=1 1:b=1 2:c=1 4:d"


def test_learning_long_keys_takes_no_more_memory_than_short_ones(topic):
    for number in range(400):
        topic.append(build([(b"%020000d" % number, b"v")]))
    topic.roll()

    tracemalloc.start()
    for turn in topic.turns():
        _, peak_bytes = tracemalloc.get_traced_memory()
        if topic.disk.exists(topic.log.segments[0].path + ".cleaned"):
            break  # From here the fake disk's own memory would be counted.
        run_blocking(turn)
    tracemalloc.stop()

    assert peak_bytes < 400 * 20_000 / 4


@pytest.mark.parametrize("codec", [Codec.NONE, Codec.GZIP])
def test_one_large_batch_is_cleaned_in_many_steps_and_unpacked_in_a_thread(topic, codec):
    topic.append(build([(b"%d" % (n % 3000), b"v") for n in range(6000)], codec=codec))
    topic.roll()
    pauses = codec_calls = 0

    for turn in topic.turns():
        for step in turn:
            pauses += step is None
            if step is not None:
                codec_calls += "_in_thread" in getattr(step, "__qualname__", "")
                step()

    assert pauses > 2 * 6000 / 100
    assert codec_calls == (3 if codec else 0)
    assert list(topic.records()) == list(range(3000, 6000))


def test_readers_in_the_middle_of_a_segment_keep_the_old_bytes(topic):
    for number in range(3):
        topic.append(build([(b"a", bytes([number]) * 200_000)]))
    segment = topic.log.segments[0]
    region, loading = topic.log.read(segment, 0, segment.size), topic.log.batches(0)
    next(loading)

    topic.clean()

    assert isinstance(region, FileRegion)
    assert list(values_in(region.read())) == [0, 1, 2]
    assert [batch.header.base_offset for batch in loading] == [1, 2]
    assert list(topic.records()) == [2]


def test_retention_may_overtake_a_cleaning_between_any_two_turns():
    def overtake_after(count):
        topic = Compacted({"cleanup.policy": "compact,delete", "retention.ms": 1000})
        for text, timestamp in (("a=1 b=1", 1000), ("a=2 a=3", NOW_MS), ("c=1 c=2", NOW_MS)):
            topic.write(text, timestamp=timestamp)
            topic.roll()
        try:
            for number, turn in enumerate(topic.turns()):
                if number == count:
                    run_blocking(retention.delete_old_segments(topic.log, 6, NOW_MS))
                run_blocking(turn)
        except CleaningAborted:
            run_blocking(recover_interrupted_swap(topic.log))
        topic.clean()
        topic.restart()
        topic.check_files()
        return topic.text()

    outcomes = {overtake_after(count) for count in range(12)}

    # After the swap, b shares a segment with young records.
    assert outcomes == {"3:a=3 5:c=2", "1:b=1 3:a=3 5:c=2"}
