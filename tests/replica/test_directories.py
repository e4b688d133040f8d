"""Several log directories: where partitions go, and what a failed or missing directory takes."""

import re
import shutil
import subprocess
import sys

import pytest

from compat_tests.harness.waiting import assert_becomes, settled
from tests.replica import directories as dirs
from tests.support.batches import batch
from tests.support.client import Client, fetch_request
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import fetch

STORAGE_ERROR = ErrorCode.KAFKA_STORAGE_ERROR


@pytest.fixture
def spread(start_broker, tmp_path):
    """A broker whose topic `t` has a partition with one record in each of three directories."""
    paths, overrides = dirs.three_directories(tmp_path)
    broker = start_broker(overrides)
    with Client(broker) as client:
        client.create_topic("t", 3)
        for partition in range(3):
            dirs.write(client, "t", b"kept", partition)
    assert [dirs.held_in(path) for path in paths] == [["t-0"], ["t-1"], ["t-2"]]
    return broker, paths


def serve(*paths):
    log_dirs = f"log.dirs={','.join(map(str, paths))}"
    command = [sys.executable, "-m", "wirebroker", "serve", "--port", "0", "--override", log_dirs]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def last_words(process):
    with process:
        try:
            _, stderr = process.communicate(timeout=30)
        finally:
            process.kill()
    assert process.returncode == 1
    (line,) = [line for line in stderr.splitlines() if not re.match(r"\d{4}-", line)]
    return line


def assert_only_the_second_is_offline(client, paths):
    assert_becomes(lambda: dirs.leaders(client, "t"), [1, -1, 1])
    assert [each.offline_replicas for each in dirs.partitions_of(client, "t")] == [[], [1], []]
    assert client.produce("t", batch(b"refused"), 1).error_code == STORAGE_ERROR
    assert client.fetch("t", 0, 1).error_code == STORAGE_ERROR
    assert dirs.read_all(client, "t", 2) == {0: b"kept"}
    codes = {path: each.error_code for path, each in dirs.described(client).items()}
    assert codes == dict(zip(paths, [0, STORAGE_ERROR, 0], strict=True))
    assert dirs.start_move(client, "t", paths[1], 0) == STORAGE_ERROR
    assert dirs.start_move(client, "t", paths[0], 1) == STORAGE_ERROR
    assert dirs.leaders(client, client.create_topic(partitions=6)) == [1] * 6


def assert_all_is_back(broker):
    with Client(broker.start()) as client:
        assert dirs.leaders(client, "t") == [1, 1, 1]
        assert dirs.read_all(client, "t", 1) == {0: b"kept"}
        assert dirs.write(client, "t", b"more", 1) == 1


@pytest.mark.slow
def test_a_directory_that_goes_takes_only_its_own_partitions_until_it_is_back(spread):
    broker, paths = spread
    with Client(broker) as client, Client(broker) as waiting:
        waiting.send(fetch_request("t", 1, 1, min_bytes=1, max_wait_ms=600_000), 12)
        assert client.fetch("t", 0, 1).error_code == 0
        away = paths[1].rename(paths[1].with_name("away"))

        assert waiting.receive().responses[0].partitions[0].error_code == STORAGE_ERROR
        assert_only_the_second_is_offline(client, paths)
    broker.stop()

    assert broker.output().count(f"{paths[1]} is offline") == 1
    away.rename(paths[1])
    assert_all_is_back(broker)


def test_a_first_write_does_not_make_a_removed_directory_anew(spread):
    broker, paths = spread
    with Client(broker) as client:
        client.create_topic("unwritten", 3)
        shutil.rmtree(paths[1])

        assert client.produce("unwritten", batch(b"v"), 1).error_code == STORAGE_ERROR
    assert not paths[1].exists()


@pytest.mark.slow
@pytest.mark.parametrize("in_its_place", ["nothing", "an empty directory", "a file"])
def test_a_directory_that_is_unusable_at_start_is_left_alone(spread, in_its_place):
    broker, paths = spread
    broker.stop()
    away = paths[1].rename(paths[1].with_name("away"))
    if in_its_place == "a file":
        paths[1].touch()
    elif in_its_place == "an empty directory":
        paths[1].mkdir()

    with Client(broker.start()) as client:
        assert dirs.leaders(client, "t") == [1, -1, 1]
        assert_only_the_second_is_offline(client, paths)
    broker.stop()

    (line,) = [line for line in broker.output().splitlines() if "ERROR" in line]
    assert str(paths[1]) in line
    assert "start again" in line
    assert paths[1].exists() == (in_its_place != "nothing")
    if in_its_place == "a file":
        paths[1].unlink()
    away.rename(paths[1])  # It would fail if anything had been written there.
    assert_all_is_back(broker)


@pytest.mark.slow
def test_the_advice_for_a_directory_that_is_lost_for_good_works(spread):
    broker, paths = spread
    broker.stop()
    shutil.rmtree(paths[1])
    broker.start().stop()
    file, line = re.search(r"make (\S+) with the one line (\S+)", broker.output()).groups()

    paths[1].mkdir()
    (paths[1] / file).write_text(f"{line}\n")

    with Client(broker.start()) as client:
        assert dirs.write(client, "t", b"anew", 1) == 0
        assert dirs.read_all(client, "t", 2) == {0: b"kept"}


def test_a_directory_left_out_of_log_dirs_is_reported_once(spread):
    broker, paths = spread
    with Client(broker) as client:
        client.create_topic("more", 6)
    broker.stop()
    broker.overrides["log.dirs"] = f"{paths[0]},{paths[2]}"

    with Client(broker.start()) as client:
        assert dirs.leaders(client, "t") == [1, -1, 1]
    (line,) = [line for line in broker.output().splitlines() if "ERROR" in line]
    assert "3 partitions are offline" in line


def test_a_missing_metadata_directory_stops_the_start_and_is_not_made_anew(spread):
    broker, paths = spread
    broker.stop()
    shutil.rmtree(paths[0])

    assert f"{paths[0]}/metadata.sqlite is missing" in last_words(serve(*paths))
    assert not paths[0].exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("names", "complaint"), [("a", "all log directories have failed"), ("ab", "metadata directory")]
)
def test_a_broker_stops_when_it_loses_what_it_cannot_do_without(tmp_path, names, complaint):
    process = serve(*(tmp_path / name for name in names))
    assert "ready" in process.stdout.readline()

    shutil.rmtree(tmp_path / "a")

    line = last_words(process)
    assert complaint in line
    assert str(tmp_path / "a") in line


def test_two_names_for_one_directory_are_refused(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "a")

    line = last_words(serve(tmp_path / "a", tmp_path / "link"))

    assert f"both {tmp_path}/a and {tmp_path}/link, which are the same directory" in line


def test_a_copy_of_a_directory_is_refused(spread):
    broker, paths = spread
    broker.stop()
    copy = shutil.copytree(paths[1], paths[1].with_name("copy"))

    assert f"both {paths[1]} and {copy}, and one is a copy" in last_words(serve(*paths, copy))


def test_a_cordoned_directory_keeps_its_partitions_and_gets_no_more(start_broker, tmp_path):
    (a, b, c), overrides = dirs.three_directories(tmp_path)
    broker = start_broker(overrides | {"cordoned.log.dirs": f"{a},{c}"})
    with Client(broker) as client:
        client.create_topic("t", 2)
        assert [*dirs.copies(client, "t", 0), *dirs.copies(client, "t", 1)] == [b, b]
        assert dirs.start_move(client, "t", c) == ErrorCode.INVALID_REPLICA_ASSIGNMENT

        dirs.set_on_broker(client, "cordoned.log.dirs", b)
        assert [each.is_cordoned for each in dirs.described(client).values()] == [0, 1, 0]
        assert dirs.write(client, "t", b"still served") == 0
        dirs.move(client, "t", c)
        assert b not in dirs.copies(client, client.create_topic())

        def refusal_of_a_topic():
            try:
                client.create_topic()
            except AssertionError as error:
                return str(error)

        dirs.set_on_broker(client, "cordoned.log.dirs", "*")
        assert "cordoned" in settled(refusal_of_a_topic)
    assert "not yet in effect" not in broker.output()


@pytest.mark.slow
def test_a_fetch_session_hears_that_an_idle_partition_is_offline(spread):
    broker, paths = spread
    with Client(broker) as client:
        session_id = client.call(fetch_request("t", 1, 1, session_epoch=0), 12).session_id
        assert not client.call(fetch.Request(session_id=session_id, session_epoch=1), 12).responses
        waiting = fetch.Request(max_wait_ms=600_000, min_bytes=1)
        waiting.session_id, waiting.session_epoch = session_id, 2
        client.send(waiting, 12)
        paths[1].rename(paths[1].with_name("away"))

        assert client.receive().responses[0].partitions[0].error_code == STORAGE_ERROR
