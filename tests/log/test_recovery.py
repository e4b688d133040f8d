"""What a start makes of damaged and missing files, and how much it reads."""

import logging
from random import Random

import pytest

from tests.log.model import ABORT, COMMIT, IDEMPOTENT, PLAIN, TRANSACTIONAL, Model, first_batch_at
from tests.support.fake_disk import FakeDisk, Fault
from tests.support.fake_log import DATA_DIR, LOG_PATH, StoppedClock, open_directory, open_log
from wirebroker.log.checkpoint import needs_checkpoint, write_checkpoint, write_start_offset
from wirebroker.log.meta_properties import UnusableDirectory
from wirebroker.log.steps import run_blocking
from wirebroker.protocol.errors import ApiError, ErrorCode

CONFIGS = {"internal.segment.bytes": 600, "index.interval.bytes": 50}
SIDE_FILES = [".index", ".timeindex", ".txnindex", ".snapshot", "-checkpoint", ".metadata"]
LENGTH_AT = 8


class Stored:
    def __init__(self, batches, configs=CONFIGS):
        self.disk, self.model, self.configs = FakeDisk(), Model(), configs
        self.log = open_log(self.disk, configs)
        self.append(batches)

    def append(self, batches):
        kinds = [TRANSACTIONAL, PLAIN, ABORT, IDEMPOTENT, TRANSACTIONAL, COMMIT]
        for number in range(batches):
            time = len(self.model.entries)
            self.model.append(self.log, kinds[number % len(kinds)], count=2, timestamp=time)

    def checkpoint(self):
        run_blocking(write_checkpoint(self.log))

    def reopen(self, fault=None, **options):
        self.disk.restart()
        self.disk.bytes_read.clear()
        if fault:
            self.disk.plan(fault)
        self.log = open_log(self.disk, self.configs, **options)

    def files(self, suffix):
        files = self.disk.contents(LOG_PATH).items()
        return {path: content for path, content in files if path.endswith(suffix)}

    def patch(self, path, position, data):
        content = self.files(path)[path]
        self.disk.overwrite(path, content[:position] + data + content[position + len(data) :])

    def set_aside(self):
        aside = f"{DATA_DIR}/set-aside"
        return list(self.disk.contents(aside).values()) if self.disk.exists(aside) else []

    def log_bytes_read(self):
        return sum(size for path, size in self.disk.bytes_read.items() if path.endswith(".log"))


@pytest.mark.parametrize("fault", [None, Fault.NO_SPACE], ids=["with room", "on a full disk"])
def test_a_tail_torn_at_any_byte_is_cut_and_the_retry_is_appended(fault):
    last_size = len(Stored(4).model.entries[-1].build().data)
    for missing in range(1, last_size + 1):
        stored = Stored(4)
        ((path, whole),) = stored.files(".log").items()
        stored.disk.overwrite(path, whole[:-missing])
        retry = stored.model.entries.pop().build()

        stored.reopen(fault)

        stored.model.check(stored.log)
        assert stored.files(".log") == {path: whole[:-last_size]}
        assert b"".join(stored.set_aside()) == (b"" if fault else whole[-last_size:-missing])
        stored.disk.heal()
        assert stored.log.producers.find_duplicate_batch(retry.header) is None
        stored.log.producers.check_batch(retry.header, None)
        stored.log.append(retry, 0, 0)
        assert stored.files(".log") == {path: whole}


@pytest.mark.parametrize("has_checkpoint", [False, True])
@pytest.mark.parametrize(
    "junk",
    [
        pytest.param(bytes(5), id="few zeros"),
        pytest.param(bytes(4096), id="zeros"),
        pytest.param(Random(1).randbytes(4096), id="noise"),
        *(
            pytest.param(bytes(8) + n.to_bytes(4, signed=True) + b"\2" * 99, id=f"length {n}")
            for n in (2**31 - 1, -(2**31), -12, 0, 60)
        ),
    ],
)
def test_junk_after_the_last_batch_is_set_aside(junk, has_checkpoint):
    stored = Stored(4)
    if has_checkpoint:
        stored.checkpoint()
    ((path, whole),) = stored.files(".log").items()
    stored.disk.overwrite(path, whole + junk)
    stored.reopen()
    stored.model.check(stored.log)
    assert (stored.files(".log"), stored.set_aside()) == ({path: whole}, [junk])


def test_a_damaged_length_is_not_read_in_one_piece():
    stored = Stored(0, configs={})
    for _ in range(12):
        stored.model.append(stored.log, padding=1_000_000)
    stored.patch(stored.log.segments[0].path, LENGTH_AT, (11_000_000).to_bytes(4))
    stored.reopen()
    assert stored.log.end_offset == 0
    assert stored.disk.largest_read <= 2**20


def test_a_batch_that_really_is_long_is_recovered():
    stored = Stored(0, configs={})
    stored.model.append(stored.log, padding=5_000_000)
    stored.reopen()
    stored.model.check(stored.log)


def test_a_damaged_base_offset_does_not_move_a_record():
    stored = Stored(3)
    stored.checkpoint()
    segment = stored.log.segments[-1]
    position = segment.size
    stored.append(1)
    stored.patch(segment.path, position, (1000).to_bytes(8))
    stored.model.forget_last()
    stored.reopen()
    stored.model.check(stored.log)


@pytest.mark.parametrize("harm", ["byte", "lost segment", "lost first segment"])
def test_damage_in_the_middle_is_reported_and_every_later_byte_set_aside(harm, caplog):
    stored = Stored(30)
    segment = stored.log.segments[0 if harm == "lost first segment" else 1]
    if harm == "byte":
        stored.patch(segment.path, 70, b"\xff")
    else:
        stored.disk.remove(segment.path)
    before = b"".join(stored.files(".log").values())

    stored.reopen()

    stored.model.follow_crash(stored.log)
    assert stored.log.end_offset == segment.base_offset
    assert b"".join([*stored.files(".log").values(), *stored.set_aside()]) == before
    assert f"events-0 is truncated to offset {segment.base_offset}" in caplog.text
    assert f"{DATA_DIR}/set-aside/events-0." in caplog.text
    stored.append(30)
    stored.reopen()
    stored.model.check(stored.log)


@pytest.mark.parametrize("batch", [0, 3], ids=["before others", "last"])
def test_a_full_disk_never_makes_a_start_drop_whole_batches(batch, caplog):
    stored = Stored(4)
    segment = stored.log.segments[0]
    position, _ = list(segment.headers())[batch]
    stored.patch(segment.path, position + LENGTH_AT, (50_000).to_bytes(4))
    before = stored.files(".log")
    stored.reopen(Fault.NO_SPACE)
    assert "No space" in str(stored.log.directory.failure)
    assert "cannot be moved to set-aside/" in caplog.text
    assert stored.files(".log") == before


def test_damage_below_the_log_start_does_not_bring_deleted_offsets_back():
    stored = Stored(4)
    start = stored.model.end - 1
    run_blocking(write_start_offset(stored.log, start))
    stored.patch(stored.log.segments[0].path, 70, b"\xff")
    for _ in range(2):
        stored.reopen()
        assert (stored.log.start_offset, stored.log.end_offset) == (start, start)


def test_the_oldest_segments_may_be_removed_by_hand():
    stored = Stored(30)
    stored.checkpoint()
    for segment in stored.log.segments[:2]:
        stored.disk.remove(segment.path)
    stored.model.start = stored.log.segments[2].base_offset
    stored.reopen()
    stored.model.check(stored.log)
    assert stored.set_aside() == []


def spoil(disk, path, content, harm):
    if harm == "lost":
        disk.remove(path)
    elif harm == "halved":
        disk.overwrite(path, content[: len(content) // 2])
    else:
        disk.overwrite(path, Random(1).randbytes(len(content)))


@pytest.mark.parametrize("harm", ["lost", "halved", "noise"])
@pytest.mark.parametrize("suffix", SIDE_FILES)
def test_any_one_side_file_is_rebuilt_from_the_log(suffix, harm):
    def checkpointed():
        stored = Stored(20)
        stored.checkpoint()
        stored.append(3)
        return stored

    files = checkpointed().files(suffix)
    assert files
    for path, content in files.items():
        stored = checkpointed()
        spoil(stored.disk, path, content, harm)
        for _ in range(2):
            stored.reopen()
            stored.model.check(stored.log)
            stored.checkpoint()
        stored.reopen()
        assert (stored.log_bytes_read(), stored.set_aside()) == (0, [])


def test_all_side_files_lost_at_once_are_written_again():
    stored = Stored(20)
    stored.checkpoint()
    before = stored.files("")
    for path in stored.files((*SIDE_FILES, ".start")):
        stored.disk.remove(path)
    stored.reopen()
    stored.model.check(stored.log)
    stored.checkpoint()
    assert stored.files("").keys() == before.keys()


@pytest.mark.parametrize("has_index", [True, False])
def test_damage_that_a_read_meets_is_refused_and_logged_once(has_index, caplog):
    stored = Stored(20)
    stored.checkpoint()
    first, second, *_ = stored.log.segments
    position, header = list(first.headers())[2]
    stored.patch(first.path, position, bytes(30))
    if not has_index:
        stored.disk.remove(first.stem + ".index")
    stored.reopen()
    for _ in range(3):
        with pytest.raises(ApiError) as refused:
            first_batch_at(stored.log, header.base_offset)
        assert refused.value.code == ErrorCode.CORRUPT_MESSAGE
    (report,) = [each.getMessage() for each in caplog.records if each.levelno == logging.ERROR]
    assert f"{first.path}, byte {position}" in report
    for offset in (0, second.base_offset):
        assert first_batch_at(stored.log, offset).base_offset == offset
    stored.append(1)


def test_a_clean_stop_starts_without_reading_a_log_or_writing_anything():
    stored = Stored(30)
    stored.checkpoint()
    before = len(stored.disk.operations)
    stored.reopen()
    assert stored.log_bytes_read() == 0
    assert not needs_checkpoint(stored.log)
    made = {name for name, path in stored.disk.operations[before:] if path.startswith(LOG_PATH)}
    assert made == {"open", "list"}
    stored.model.check(stored.log)


def test_an_unclean_stop_reads_only_what_lies_past_the_recovery_point():
    stored = Stored(30)
    stored.checkpoint()
    vouched_for = sum(map(len, stored.files(".log").values()))
    stored.append(12)
    stored.reopen()
    assert stored.log_bytes_read() == sum(map(len, stored.files(".log").values())) - vouched_for
    stored.model.check(stored.log)


@pytest.mark.parametrize(("ms_per_look", "is_shown"), [(0, False), (1500, True)])
def test_progress_is_shown_only_when_recovery_is_long(ms_per_look, is_shown, caplog):
    class SlowClock(StoppedClock):
        def monotonic_ms(self):
            self.now_ms += ms_per_look
            return self.now_ms

    stored = Stored(0, configs={})
    for _ in range(6):
        stored.model.append(stored.log, padding=1_000_000)
    with caplog.at_level(logging.INFO):
        stored.reopen(clock=SlowClock())
    assert ("Loading logs: at partition 1 of 1, with 3 MB read" in caplog.text) == is_shown


def test_a_newer_format_is_refused_by_name():
    disk, path = FakeDisk(), f"{DATA_DIR}/meta.properties"
    open_directory(disk)
    disk.overwrite(path, disk.contents()[path].replace(b"format=1", b"format=2"))
    disk.restart()
    with pytest.raises(UnusableDirectory, match=r"/data has data format 2, .* reads up to 1"):
        open_directory(disk)
