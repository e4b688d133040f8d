"""Datetimes into `Cluster.produce`, and JSON out of a `Record`."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest

from wirebroker.testing import ClusterError

NOON = datetime(2020, 1, 31, 12, 0, 0, 123999, UTC)
NOON_MS = 1580472000123


def test_a_datetime_is_a_timestamp_in_any_zone_and_local_without_one(kafka):
    tokyo = NOON.astimezone(timezone(timedelta(hours=9)))
    for moment in (NOON, tokyo, NOON.astimezone().replace(tzinfo=None)):
        kafka.produce("t", "a", timestamp=moment)
    assert [each.timestamp for each in kafka.read("t")] == [NOON_MS] * 3
    with pytest.raises(ClusterError, match="in 1970 or later"):
        kafka.produce("t", "a", timestamp=NOON.replace(year=1969))


def test_dates_and_times_in_a_value_become_iso_8601_text(kafka):
    kafka.produce_many("t", [{"at": [NOON, date(2020, 1, 31), datetime(2020, 1, 31)]}, None])
    record, tombstone = kafka.read("t")
    expected = ["2020-01-31T12:00:00.123999+00:00", "2020-01-31", "2020-01-31T00:00:00"]
    assert record.json() == {"at": expected}
    assert tombstone.json() is None
    assert len(record) == 8


@pytest.mark.kafka(schema_registry=True)
def test_json_is_the_decoded_value_or_says_why_there_is_none(kafka):
    at = {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}}
    kafka.register_schema("t-value", {"type": "record", "name": "R", "fields": [at]})
    kafka.produce("t", {"at": NOON}, subject="t-value")
    kafka.produce_many("t", [b"\0\0\0\0\x09", "plain"])
    good, unknown, text = kafka.read("t")
    assert datetime.fromisoformat(good.json()["at"]) == NOON
    with pytest.raises(ValueError, match=r"offset 1 of t-0.*no schema 9"):
        unknown.json()
    with pytest.raises(ValueError, match="offset 2 of t-0, b'plain', is not JSON"):
        text.json()
