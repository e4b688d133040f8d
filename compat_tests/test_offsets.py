"""Finding offsets by time, and moving a log's start."""

import pytest

from compat_tests.clients.catalog import Can, each_library
from compat_tests.clients.errors import Code, refused
from compat_tests.clients.handles import EARLIEST, LATEST, NO_OFFSET
from compat_tests.clients.records import Record, by_offset, now_ms, numbered


@each_library()
def test_the_ends_of_an_empty_log_and_a_filled_one(client, witness):
    topic = witness.topic_with(numbered(5, partition=1), partitions=2)

    ends = [
        [client.admin.offset_at(topic, end, partition=partition) for end in (EARLIEST, LATEST)]
        for partition in range(2)
    ]

    assert ends == [[0, 0], [0, 5]]


@each_library()
@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_a_time_finds_the_first_record_at_or_after_it(library, client, witness, codec):
    topic = witness.new_topic()
    start = now_ms() - 60_000
    producer = client.producer(compression=codec)
    for batch in ([100, 200, 400, 300], [500, 600]):
        producer.send(topic, [Record(b"tick " * 50, timestamp=start + ms) for ms in batch])
    past_the_end = NO_OFFSET if library.can(Can.REPORT_NO_OFFSET_AT_TIME) else 6
    expected = {0: 0, 100: 0, 101: 1, 300: 2, 401: 4, 600: 5, 601: past_the_end}

    assert {ms: client.admin.offset_at(topic, start + ms) for ms in expected} == expected


@pytest.mark.cluster_sample
@each_library(Can.DELETE_RECORDS)
def test_deleting_records_moves_the_start_even_into_a_batch(client, witness):
    topic = witness.topic_with(numbered(5))

    client.admin.delete_records(topic, before=3)

    assert client.admin.offset_at(topic, EARLIEST) == 3
    assert by_offset(client.read(topic, 2)) == {3: b"record-3", 4: b"record-4"}


@each_library(Can.DELETE_RECORDS)
def test_deleting_records_past_the_end_is_refused(client, witness):
    topic = witness.topic_with(numbered(5))

    with refused(Code.OFFSET_OUT_OF_RANGE):
        client.admin.delete_records(topic, before=6)

    assert witness.admin.offset_at(topic, EARLIEST) == 0


@each_library()
def test_a_group_whose_offset_was_deleted_resumes_at_the_new_start(client, witness):
    topic = witness.topic_with(numbered(2, "read"))
    group = witness.group_that_read(topic, 2)
    witness.write(topic, numbered(3, "new"))
    witness.admin.delete_records(topic, before=4)

    assert by_offset(client.read(topic, 1, group=group)) == {4: b"new-2"}
