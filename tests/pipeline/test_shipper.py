"""The shipper and a real broker."""

from threading import Event

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from compat_tests.clients.client import unique
from compat_tests.harness.waiting import assert_becomes, settled
from spark_examples.preflight import SetupError
from spark_examples.weblogs.positions import PositionStore
from spark_examples.weblogs.shipper import Shipper
from spark_examples.weblogs.topics import Topics
from tests.pipeline.jobs import Job, at, records

pytestmark = pytest.mark.slow


def shipped(topics, partition=0):
    return [record.value() for record in records(topics, topics.lines, partition)]


def ship(topics, log):
    shipper = Shipper(topics, [str(log)], partition=0, lines_per_commit=2)
    shipper.run(Event(), follow=False)
    return shipper.shipped


def test_a_restart_goes_on_from_the_last_commit_and_not_from_an_open_one(topics, tmp_path):
    log = tmp_path / "access.log"
    log.write_bytes(b"one\n\nthr\xe9e\n")
    assert ship(topics, log) == 3
    (position,) = PositionStore(topics.latest(topics.positions)).positions
    position.offset, position.lines = 99, 9
    killed = Producer(topics.for_client({"transactional.id": f"{topics.name}.shipper-0"}))
    killed.init_transactions()
    killed.list_topics()
    killed.begin_transaction()
    killed.produce(topics.lines, b"four")
    killed.produce(topics.positions, position.encode(), position.key)
    killed.flush()
    log.rename(f"{log}.1")
    with open(f"{log}.1", "ab") as rotated:
        rotated.write(b"four\n")

    assert ship(topics, log) == 1
    assert PositionStore(topics.latest(topics.positions)).lines == 4
    assert_becomes(lambda: shipped(topics), [b"one", b"", b"thr\xe9e", b"four"])


@pytest.mark.full
def test_a_follower_ships_through_a_rotation_and_stops_on_ctrl_c(topics, tmp_path):
    log = tmp_path / "access.log"
    with log.open("wb", buffering=0) as server, Job("ship", "--follow", log, *at(topics)) as job:
        server.write(b"one\ntw")
        assert_becomes(lambda: shipped(topics), [b"one"])
        log.rename(f"{log}-20250301")
        server.write(b"o\n")
        log.write_bytes(b"three\n")
        assert_becomes(lambda: sorted(shipped(topics)), [b"one", b"three", b"two"])

        assert "shipped 3 new lines" in job.interrupt()


@pytest.mark.full
def test_a_second_shipper_on_a_partition_stops_the_first(topics, tmp_path):
    log = tmp_path / "access.log"
    log.write_bytes(b"one\n")
    with Job("ship", "--follow", log, *at(topics)) as first:
        settled(lambda: shipped(topics))
        assert ship(topics, log) == 0
        log.write_bytes(b"one\ntwo\n")

        assert "give each its own --partition" in first.finish(status=1)
    assert shipped(topics) == [b"one"]


@pytest.mark.full
def test_partitions_are_added_for_more_shippers(topics, tmp_path):
    log = tmp_path / "access.log"
    log.write_bytes(b"one\n")
    second = "ship", log, "--partition", 1, *at(topics)

    assert "run `topics --partitions 2` first" in Job(*second).finish(status=1)
    Job("topics", "--partitions", 2, *at(topics)).finish()
    Job(*second).finish()
    assert_becomes(lambda: shipped(topics, partition=1), [b"one"])


@pytest.mark.parametrize(("ending", "policy"), [("lines", "compact"), ("positions", "delete")])
def test_a_topic_whose_cleaning_would_lose_lines_is_refused(bootstrap, ending, policy):
    topics = Topics(bootstrap, unique("logs"))
    admin = AdminClient(topics.for_client({}))
    made = NewTopic(f"{topics.name}.{ending}", 1, 1, config={"cleanup.policy": policy})
    admin.create_topics([made])[made.topic].result()
    topics.end_offset(made.topic, 0)

    with pytest.raises(SetupError, match=f"has cleanup.policy={policy}"):
        topics.create()


def test_each_line_has_its_number_and_the_fields_above_it_after_a_restart_too(topics, tmp_path):
    log = tmp_path / "u_ex250301.log"
    log.write_bytes(b"\xef\xbb\xbf#Fields: a  b\r\n1 2\r\n")
    ship(topics, log)
    with log.open("ab") as more:
        more.write(b"3 4\r\n#Fields: c\r\n5\r\n")
    ship(topics, log)

    assert_becomes(
        lambda: [[value for _, value in r.headers()] for r in records(topics, topics.lines)],
        [[b"1", b"a b"], [b"2", b"a b"], [b"3", b"a b"], [b"4", b"c"], [b"5", b"c"]],
    )
