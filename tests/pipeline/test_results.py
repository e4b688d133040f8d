"""The output topics as `report` and `reconcile` read them back."""

import json
import resource
from collections import Counter
from random import Random

from confluent_kafka import Producer

from spark_examples.weblogs.results import read_dead_letters, read_windows, stored_windows
from spark_examples.weblogs.scratch import largest_sums
from tests.pipeline.jobs import Job, at


def publish(topics, topic, records):
    producer = Producer(topics.for_client({}))
    for key, value in records:
        producer.produce(topic, value and json.dumps(value, ensure_ascii=False), key)
    assert producer.flush(30) == 0


def window(path, requests, seconds=60):
    counts = {"requests": requests, "client_errors": 0, "errors": 0, "error_rate": 0.0}
    value = {"start": "2025-03-01T12:00:00.000Z", "seconds": seconds, "path": path, **counts}
    return f"{seconds} {path}", value | {"latencies": {"2.5": requests}}


def test_windows_are_each_keys_last_value_of_the_kind_last_written(topics):
    chance, records, expected = Random(1), [], {}
    for number in range(1, 500):
        key, value = window(f'/é"\0{chance.randrange(40)}', number, chance.choice((60, 300)))
        records.append((key, value if chance.random() < 0.8 else None))
    records += [window("/kept", 1), window("/removed", 1, 300), ("300 /removed", None)]
    for key, value in records:
        expected.pop(key, None)
        if value and value["seconds"] == 60:
            expected[key] = value["path"], value["requests"], value["latencies"]
    publish(topics, topics.windows, records)

    found = [(w.path, w.requests, json.loads(w.latencies)) for w in read_windows(topics)]

    assert found == list(expected.values())


def test_a_running_stream_does_not_change_the_windows_between_two_passes(topics):
    publish(topics, topics.windows, [window("/a", 1)])

    with stored_windows(topics) as windows:
        first = [each.requests for each in windows]
        publish(topics, topics.windows, [window("/a", 2), window("/b", 3)])

        assert first == [each.requests for each in windows] == [1]


def test_a_dead_letter_counts_once_and_not_after_it_is_retracted(topics):
    def letter(offset, reason):
        return str(offset), {"partition": 0, "offset": offset, "reason": reason, "line": "é"}

    records = [letter(1, "a"), letter(2, "a"), letter(2, "a"), letter(3, "a"), letter(3, "b")]
    publish(topics, topics.dead_letters, [*records, ("1", None)])

    found = read_dead_letters(topics)

    assert (found.counts, found.first["a"].line) == ({"a": 1, "b": 1}, "é")


def test_the_busiest_paths_are_in_order_of_requests_and_then_of_name():
    chance, sums = Random(1), Counter()
    amounts = [("".join(chance.choices("aB1é\0\ufffd😀", k=2)), 1) for _ in range(200)]
    sums.update(name for name, _ in amounts)

    expected = sorted(sums, key=lambda name: (-sums[name], name))[:30]
    assert largest_sums(amounts, 30) == (expected, len(sums))


def test_report_says_so_when_there_is_no_room_for_its_temporary_file(topics):
    publish(topics, topics.windows, [window(f"/{n:01000}", 1) for n in range(3000)])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, limits[1]))
    try:
        job = Job("report", *at(topics))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    assert "set TMPDIR to a directory with room" in job.finish(1)
