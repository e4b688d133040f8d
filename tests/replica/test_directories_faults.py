"""A move that meets a crash, a full disk or a refusal, at each of its steps."""

import errno
import itertools
import os
import shutil
import sqlite3
from functools import partial
from random import Random

import pytest

from compat_tests.harness.waiting import assert_becomes
from tests.replica import directories as dirs
from tests.support import fake_log
from tests.support.batches import batch
from tests.support.fake_disk import FakeDisk
from wirebroker.log.checkpoint import write_checkpoint
from wirebroker.log.directory import LogDirectory
from wirebroker.log.future_log import FutureLog
from wirebroker.log.log import Log
from wirebroker.log.open_files import OpenFileCache
from wirebroker.log.steps import run_blocking
from wirebroker.metadata.image import MetadataImage
from wirebroker.replica.log_loader import LogLoader

SMALL_SEGMENTS = {"internal.segment.bytes": 1200}


def no_room(path):
    return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)


def with_log_in_b(client, count=6):
    client.create_topic("idle")
    client.create_topic("t", configs=SMALL_SEGMENTS)
    return dirs.fill(client, "t", count)


def assert_only_copy_is_in(paths, home):
    expected = [["t-0"] if path == home else [] for path in paths]
    assert_becomes(lambda: [dirs.held_in(path) for path in paths], expected)


@pytest.mark.slow
def test_a_kill_at_any_step_leaves_one_whole_copy(tmp_path):
    live, remains = tmp_path / "live", []

    def keep_what_a_kill_would_leave(_operation, _path):
        remains.append(shutil.copytree(live, tmp_path / f"killed-{len(remains)}"))

    with dirs.running(live) as (host, client):
        written = with_log_in_b(client)
        host.before = keep_what_a_kill_would_leave
        dirs.move(client, "t", live / "c")
        assert_only_copy_is_in(dirs.three_directories(live)[0], live / "c")
        host.before = lambda operation, path: None

    homes = []
    for root in remains:
        with dirs.running(root) as (_, client):
            assert dirs.read_all(client, "t") == written
            assert dirs.write(client, "t", b"next") == len(written)
            (home,) = dirs.copies(client, "t")
            assert_only_copy_is_in(dirs.three_directories(root)[0], home)
            homes.append(home.name)
    assert [name for name, _ in itertools.groupby(homes)] == ["b", "c"]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EMFILE])
def test_a_target_that_fills_at_any_step_leaves_the_log_in_service(tmp_path, code):
    _, b, c = paths = dirs.three_directories(tmp_path)[0]
    with dirs.running(tmp_path) as (host, client):
        written = with_log_in_b(client)
        for allowed in itertools.count():
            made = itertools.count()

            def fill_up(operation, path, made=made, allowed=allowed):
                is_new_name = operation in ("open", "make_directory") and path.startswith(str(c))
                if is_new_name and next(made) >= allowed:
                    raise OSError(code, os.strerror(code), path)

            host.before = fill_up
            assert dirs.start_move(client, "t", c) == 0
            assert_becomes(lambda: len(dirs.copies(client, "t")), 1)
            (home,) = dirs.copies(client, "t")
            assert dirs.read_all(client, "t") == written
            assert_only_copy_is_in(paths, home)
            if home != b:
                break
        assert allowed > 5


def test_a_log_can_leave_a_directory_that_is_full(tmp_path):
    _, b, c = paths = dirs.three_directories(tmp_path)[0]

    def refuse_in_b(operation, path):
        if operation in ("open", "make_directory") and path.startswith(str(b)):
            raise no_room(path)

    with dirs.running(tmp_path) as (host, client):
        written = with_log_in_b(client)
        host.before = refuse_in_b
        dirs.move(client, "t", c)
        assert dirs.read_all(client, "t") == written
        assert_only_copy_is_in(paths, c)


def test_a_commit_that_is_refused_reopens_the_log_where_it_was(tmp_path, caplog, monkeypatch):
    _, b, c = paths = dirs.three_directories(tmp_path)[0]

    class Fillable(sqlite3.Connection):
        is_full = False

        def execute(self, *arguments):
            if self.is_full:
                full = sqlite3.OperationalError("database or disk is full")
                full.sqlite_errorcode = sqlite3.SQLITE_FULL
                raise full
            return super().execute(*arguments)

    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Fillable))
    with dirs.running(tmp_path) as (_, client):
        written = with_log_in_b(client)
        Fillable.is_full = True
        assert dirs.start_move(client, "t", c) == 0

        dirs.await_home(client, "t", b)
        assert client.produce("t", batch(b"next")).base_offset == len(written)
        assert_only_copy_is_in(paths, b)
    assert f"t-0 stays in {b}. The controller could not record the move" in caplog.text


@pytest.mark.parametrize("seed", range(10))
def test_a_sealed_copy_survives_a_power_cut(seed):
    def open_target():
        target = LogDirectory(disk, OpenFileCache(disk, 8), "/target", Random(seed))
        run_blocking(target.ensure_formatted("cluster", 1))
        return target

    def append_and_copy(count):
        for _ in range(count):
            log.append(fake_log.as_batch(batch(bytes(200))), 0, 0)
        for name in run_blocking(copy.outdated_files()):
            while not run_blocking(copy.copy_file(name, 500))[1]:
                pass

    disk = FakeDisk(seed)
    log = fake_log.open_log(disk, SMALL_SEGMENTS)
    copy = FutureLog(log, open_target())
    append_and_copy(6)
    run_blocking(write_checkpoint(log))
    append_and_copy(5)
    stored = fake_log.stored_bytes(log)
    log.close()
    append_and_copy(0)
    run_blocking(copy.finish())

    disk.restart(power_cut=True)

    moved = Log(open_target(), log.partition, log.topic_id, log.settings)
    leftovers = LogLoader(1, [moved.directory], fake_log.StoppedClock())
    assert moved.directory.promote_future_log(log.partition, log.topic_id)
    leftovers.add_moved_log(moved)
    leftovers.load(moved, MetadataImage())
    assert fake_log.stored_bytes(moved) == stored
