"""The crash tests prove only as much as the fake disk forgets."""

import errno

import pytest

from tests.support.fake_disk import PAGE_BYTES, Crash, FakeDisk, Fault
from wirebroker.host.real.disk import RealDisk

SEEDS = range(200)


def write(disk, path, data, *, durably=False):
    file = disk.open(path, create=True)
    file.append([data])
    if durably:
        file.sync()
        disk.sync_directory("/")
    return file


def after_power_cuts(story):
    for seed in SEEDS:
        disk = FakeDisk(seed)
        story(disk)
        disk.restart(power_cut=True)
        yield disk.contents()


@pytest.mark.parametrize("is_real", [True, False])
def test_it_behaves_as_the_real_disk_does(is_real, tmp_path):
    disk, top = RealDisk() if is_real else FakeDisk(), f"{tmp_path}/top"
    disk.make_directory(f"{top}/inner")
    first, second = write(disk, f"{top}/inner/a", b"first"), write(disk, f"{top}/b", b"second")
    disk.rename(f"{top}/inner/a", f"{top}/b")
    first.truncate(3)
    first.append([b"-", memoryview(b"tree")])
    assert (disk.list(top), disk.size(f"{top}/b")) == (["b", "inner"], 8)
    lock = disk.lock(f"{top}/lock")
    with pytest.raises(BlockingIOError):
        disk.lock(f"{top}/lock")
    del lock
    disk.lock(f"{top}/lock")

    disk.remove(top)

    assert (first.read_at(1, 99), second.read_at(0, 99)) == (b"ir-tree", b"second")
    for call in (disk.open, disk.size, disk.remove, disk.list, disk.sync_directory):
        with pytest.raises(FileNotFoundError):
            call(top)


def test_a_kill_keeps_the_page_cache_and_ends_the_process():
    disk = FakeDisk()
    file = write(disk, "/a", b"unsynced")
    disk.plan(Fault.KILL, after=1)
    disk.rename("/a", "/b")
    for _ in range(2):
        with pytest.raises(Crash):
            disk.remove("/b")
    disk.restart()
    assert disk.contents() == {"/b": b"unsynced"}
    with pytest.raises(Crash):
        file.size()


def test_a_power_cut_keeps_what_was_synced_and_harms_the_rest_in_any_order():
    synced, page = b"s" * (PAGE_BYTES + 5), b"u" * PAGE_BYTES
    found = [
        files["/a"]
        for files in after_power_cuts(
            lambda disk: write(disk, "/a", synced, durably=True).append([page * 3])
        )
    ]
    assert all(content.startswith(synced) for content in found)
    assert {synced, synced + page * 3, synced + bytes(3 * PAGE_BYTES)} <= set(found)
    assert any(bytes(PAGE_BYTES) + page in content for content in found)


def test_a_power_cut_can_undo_a_truncation():
    def story(disk):
        write(disk, "/a", b"old", durably=True).truncate(1)

    assert {b"old", b"o"} <= {files["/a"] for files in after_power_cuts(story)}


def test_unsynced_names_are_lost_one_by_one_and_a_rename_is_atomic():
    def story(disk):
        write(disk, "/removed", b"", durably=True)
        write(disk, "/before", b"", durably=True)
        write(disk, "/created", b"").sync()
        disk.rename("/before", "/after")
        disk.remove("/removed")

    outcomes = {frozenset(files) for files in after_power_cuts(story)}
    assert len(outcomes) == 8
    assert all(("/before" in names) != ("/after" in names) for names in outcomes)


def test_a_synced_directory_is_lost_unless_its_parent_is_synced_too():
    def story(disk):
        disk.make_directory("/inner")
        write(disk, "/inner/a", b"x").sync()
        disk.sync_directory("/inner")

    assert {tuple(files.items()) for files in after_power_cuts(story)} == {
        (),
        (("/inner/a", b"x"),),
    }


@pytest.mark.parametrize("synced", ["/", "/inner"])
def test_a_rename_lasts_once_either_of_its_directories_is_synced(synced):
    def story(disk):
        disk.make_directory("/inner")
        write(disk, "/a", b"x", durably=True)
        disk.rename("/a", "/inner/a")
        disk.sync_directory(synced)

    assert all(files == {"/inner/a": b"x"} for files in after_power_cuts(story))


def test_a_full_disk_writes_short_and_works_again_once_healed():
    disk = FakeDisk()
    file = write(disk, "/a", b"")
    disk.plan(Fault.NO_SPACE)
    for attempt in (lambda: file.append([b"x" * 1000]), lambda: write(disk, "/b", b"")):
        with pytest.raises(OSError, match="No space"):
            attempt()
    assert 0 < file.size() < 1000
    disk.heal()
    assert write(disk, "/b", b"room").size() == 4


def test_without_descriptors_only_open_files_work():
    disk = FakeDisk()
    file = write(disk, "/a", b"")
    disk.plan(Fault.NO_DESCRIPTORS)
    file.append([b"x"])
    with pytest.raises(OSError, match="Too many open files") as refused:
        disk.open("/a")
    assert (refused.value.errno, file.size()) == (errno.EMFILE, 1)


def test_a_sync_that_succeeds_after_a_failed_one_has_saved_nothing():
    disk = FakeDisk()
    file = write(disk, "/a", b"safe", durably=True)
    file.append([b"lost"])
    disk.plan(Fault.FAILED_SYNC)
    with pytest.raises(OSError, match="Input/output"):
        file.sync()
    file.sync()
    disk.restart(power_cut=True)
    assert disk.contents() == {"/a": b"safe\0\0\0\0"}
