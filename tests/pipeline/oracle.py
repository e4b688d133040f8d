"""What must come out of generated combined logs, in plain Python that shares no code with Spark."""

import json
import math
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from spark_examples.weblogs.generator import Traffic
from tests.pipeline.jobs import records

END = datetime(2025, 3, 1, 1, tzinfo=UTC)  # So that the events span two dates.


class Event(NamedTuple):
    second: int
    date: str
    client: str
    method: str
    path: str
    query: str | None
    status: int
    bytes: int
    referer: str | None
    user_agent: str
    latency_ms: float


def write_log(path, lines, seed=0):
    """No line is as late as the default watermark."""
    traffic = Traffic(lines, timedelta(hours=2), END, seed=seed, max_lateness=timedelta(minutes=9))
    with path.open("w") as out:
        traffic.write(out)
    return path.read_text().splitlines()


def event_of(line):
    parts = line.replace('\\"', "\0").split('"')
    if len(parts) != 7:
        return None
    before, request, outcome, referer, _, agent, seconds = parts
    time = datetime.strptime(before.partition("[")[2], "%d/%b/%Y:%H:%M:%S %z] ")
    method, target, _ = request.split()
    path, _, query = target.partition("?")
    status, size = outcome.split()
    return Event(
        *(int(time.timestamp()), str(time.date()), before.split()[0], method, path, query or None),
        *(int(status), 0 if size == "-" else int(size), None if referer == "-" else referer),
        *(agent.replace("\0", '"'), int(seconds.replace(".", ""))),
    )


def stored(spark, directory):
    columns = "unix_seconds(event_time)", "string(date)", *Event._fields[2:]
    return Counter(
        Event(*row) for row in spark.read.parquet(str(directory)).selectExpr(*columns).collect()
    )


def last_values(topics, topic):
    by_key = {record.key(): record.value() for record in records(topics, topic)}
    return [(json.loads(key), json.loads(value)) for key, value in by_key.items()]


def check_windows(windows, events):
    groups = defaultdict(list)
    for event in events:
        groups[event.second // 60 * 60, event.path].append(event)
    found = {(datetime.fromisoformat(w["start"]).timestamp(), w["path"]): w for w in windows}
    assert len(found) == len(windows)
    assert found.keys() == groups.keys()
    for key, group in groups.items():
        window, errors = found[key], sum(event.status >= 500 for event in group)
        assert window["requests"] == len(group), key
        assert (window["errors"], window["error_rate"]) == (errors, errors / len(group))
        assert window["client_errors"] == sum(event.status // 100 == 4 for event in group)
        assert window["bytes"] == sum(event.bytes for event in group)
        latencies = sorted(event.latency_ms for event in group)
        for percent in (50, 95, 99):
            exact = latencies[math.ceil(len(group) * percent / 100) - 1]
            assert window[f"p{percent}_ms"] in latencies
            assert exact <= window[f"p{percent}_ms"] <= exact * 1.01
        assert sum(window["latencies"].values()) == len(group)


def check_outputs(spark, topics, output, lines):
    events = [event for line in lines if (event := event_of(line))]
    assert stored(spark, output / "events") == Counter(events)
    check_windows([value for _, value in last_values(topics, topics.windows)], events)

    sources = {
        (partition, record.offset()): record.value().decode()
        for partition in range(topics.partition_count(topics.lines))
        for record in records(topics, topics.lines, partition)
    }
    dead = last_values(topics, topics.dead_letters)
    assert Counter(value["line"] for _, value in dead) == Counter(
        line for line in lines if not event_of(line)
    )
    assert all(sources[key["partition"], key["offset"]] == value["line"] for key, value in dead)
