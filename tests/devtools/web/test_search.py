"""Paging and searching give each record once, whatever gaps the log has."""

import random

import pytest

from wirebroker.devtools.control.search import MAX_SCANNED_RECORDS


def pages(site, topic, **fields):
    start = None
    while True:
        page = site.post(f"topics/{topic}/search", start=start, **fields)
        yield page
        if (start := page["next"]) is None:
            return


def found(site, topic, **fields):
    return [record for page in pages(site, topic, **fields) for record in page["records"]]


@pytest.fixture(scope="module")
def gappy(site):
    """Compaction leaves gaps of all widths in three of its four partitions."""
    chance, keys = random.Random(1), []
    while len(keys) < 3000:
        keys += [str(len(keys))] * chance.choice([1, 1, 1, 1, 1, 1, 2, 5, 150])
    records = [
        {"key": key, "value": f"v{n}", "partition": int(key) % 3, "timestamp": 1_000_000 + n}
        for n, key in enumerate(keys)
    ]
    topic = site.topic(records, partitions=4, config={"cleanup.policy": "compact"})
    site.post(f"topics/{topic}/compact")
    left = sorted(site.get(f"topics/{topic}/records"), key=lambda record: record["timestamp"])
    assert len(left) == len(set(keys))
    return topic, left


@pytest.mark.parametrize("limit", [13, 1000])
@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_pages_hold_every_record_once_in_order_of_time(site, gappy, order, limit):
    topic, records = gappy
    assert (
        found(site, topic, order=order, limit=limit) == records[:: 1 if order == "oldest" else -1]
    )


def test_a_cursor_bounds_a_partition_at_either_end(site, gappy):
    topic, records = gappy
    own = [record for record in records if record["partition"] == 1]
    low, high = (f"1:{own[at]['offset']}" for at in (3, 9))
    path = f"topics/{topic}/search"
    assert site.post(path, order="oldest", start=low, stop=high)["records"] == own[3:9]
    assert site.post(path, start=high, stop=low)["records"] == own[3:9][::-1]
    assert found(site, topic, partition=1, order="oldest") == own


def test_text_is_found_in_any_part_and_any_case_and_is_no_pattern(site):
    records = [
        {"value": "ÉTÉ.*"},
        {"value": None, "key": "un été.*"},
        {"value": "", "headers": [["Été.*", None]]},
        {"value": "", "headers": [["h", "été.*"]]},
        {"value": "été chaud"},
        {"value": {"base64": "/w=="}},
    ]
    matches = found(site, site.topic(records), text="été.*", order="oldest")
    assert [record["offset"] for record in matches] == [0, 1, 2, 3]


@pytest.mark.slow
def test_a_large_topic_is_searched_a_stretch_at_a_time_and_not_read_whole(site):
    topic = site.topic([{"value": "needle"}] + [{"value": "hay"}] * (MAX_SCANNED_RECORDS + 9))
    stretches = [(p["scanned"], len(p["records"])) for p in pages(site, topic, text="needle")]
    assert stretches == [(MAX_SCANNED_RECORDS, 0), (10, 1)]
    whole = site.attempt("GET", f"topics/{topic}/records")
    assert whole.status == 400
    assert "over 10000 records" in whole.json["message"]


@pytest.mark.slow
def test_large_records_make_short_pages(site):
    topic = site.topic()
    for _ in range(6):
        site.post(f"topics/{topic}/records", records=[{"value": "x" * 1_000_000}] * 3)
    assert [len(page["records"]) for page in pages(site, topic)] == [5, 5, 5, 3]
    assert "bytes" in site.attempt("GET", f"topics/{topic}/records").json["message"]


ORDERS = [
    '{"status":"paid","name":"M\\u00fcller","total":12.0,"items":[{"sku":"a"},{"sku":"b"}]}',
    '{\n  "status" : "PAID",\n  "name": "Müller", "total": "12", "a.b": {"c": null}\n}',
    '{"status":"open","name":"\\ud83d\\ude00 \\/","id":18446744073709551615,"total":true}',
    '{"inner":"{\\"status\\":\\"paid\\"}","id":18446744073709551614,"total":1}',
    "status: paid",
    "[" * 100_000,
    '{"path":"C:\\\\new"}',
]


@pytest.fixture(scope="module")
def orders(site):
    return site.topic([{"value": each} for each in ORDERS])


@pytest.mark.parametrize(
    ("query", "offsets"),
    [
        ({"text": '"status": "paid"'}, [0, 1, 3]),
        ({"text": '"status":"paid",   "name"'}, [0, 1]),
        ({"text": "MÜLLER"}, [0, 1]),
        ({"text": "M\\u00FCller"}, [0, 1]),
        ({"text": "\U0001f600 /"}, [2]),
        ({"text": "C:\\new"}, [6]),
        ({"text": "status:paid"}, []),
        ({"text": " "}, [1, 2, 4]),
        ({"fields": {"status": "paid"}}, [0, 1]),
        ({"fields": {"status": "pai"}}, []),
        ({"fields": {"total": 12}}, [0, 1]),
        ({"fields": {"total": '"12"'}}, [1]),
        ({"fields": {"total": "1"}}, [3]),
        ({"fields": {"total": True}}, [2]),
        ({"fields": {"id": "18446744073709551615"}}, [2]),
        ({"fields": {"$.items.sku": "b", "name": "müller"}}, [0]),
        ({"fields": {"items[1].sku": "b"}}, [0]),
        ({"fields": {"items[0].sku": "b"}}, []),
        ({"fields": {"a.b.c": "null"}}, [1]),
        ({"fields": {"status": "paid"}, "text": "sku"}, [0]),
    ],
)
def test_json_is_found_however_it_is_spaced_or_escaped(site, orders, query, offsets):
    assert [each["offset"] for each in found(site, orders, order="oldest", **query)] == offsets


@pytest.mark.parametrize("order", ["oldest", "newest"])
def test_the_ranges_of_the_pages_adjoin_and_cover_what_is_held(site, gappy, order):
    topic, _ = gappy
    all_pages = list(pages(site, topic, order=order, limit=100))
    for partition in site.get(f"topics/{topic}")["partitions"]:
        ranges = [page["ranges"][partition["index"]] for page in all_pages]
        covered = sorted(n for r in ranges for n in range(r["from_offset"], r["to_offset"]))
        assert covered == list(range(partition["start_offset"], partition["end_offset"]))


def test_a_search_starts_at_a_time_in_either_direction(site, gappy):
    topic, records = gappy
    path, time = f"topics/{topic}/search", str(records[20]["timestamp"])
    assert site.post(path, start_time=time, order="oldest", limit=5)["records"] == records[20:25]
    assert site.post(path, start_time=time, limit=5)["records"] == records[19:14:-1]
    assert site.attempt("POST", path, start_time=time, start="0:0").status == 400
