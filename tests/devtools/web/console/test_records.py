"""Searching, paging through and following a topic's records."""

import json
from datetime import UTC, datetime

from playwright.sync_api import expect

from compat_tests.harness.waiting import settled
from tests.devtools.web.console.steps import (
    button,
    enter,
    expect_offsets,
    expect_text,
    fill,
    press,
    write,
)

SEARCH = "Search keys, values and headers"


def values(page):
    return page.locator(".record .preview")


def numbered(count):
    return [{"value": f"v{n};"} for n in range(count)]


def test_a_topic_that_is_created_again_shows_none_of_its_old_records(site, visit):
    topic = site.topic([{"value": "old", "partition": 1}], partitions=2)
    still, live = visit(site, f"topics/{topic}"), visit(site, f"topics/{topic}?live=1")
    for page in still, live:
        page.locator(".opener").click()
        expect(page.locator(".value pre")).to_have_text("old")
    site.call("DELETE", f"topics/{topic}")
    site.post("topics", name=topic, partitions=2)
    site.post(f"topics/{topic}/records", records=[{"value": "new", "partition": 1}] * 2)
    for page in still, live:
        expect_text(page, "was deleted and created again")
        expect(values(page)).to_have_text(["new", "new"])
        expect(page.locator(".detail")).to_have_count(0)


def test_a_search_tells_of_new_matches_and_of_outcomes_and_can_be_repeated(site, visit):
    topic = site.topic()
    producer = site.transact(topic)
    page = visit(site, f"topics/{topic}?search=pending")
    rows = page.locator(".record td:last-child")
    expect(rows).to_have_text(["openpending"])
    producer.abort_transaction()
    write(site, topic, ["other"])
    expect(rows).to_have_text(["abortedpending"])
    expect(page.locator(".notice")).to_have_count(0)
    write(site, topic, ["pending too"])
    expect_text(page, "New records match.")
    expect(rows).to_have_count(1)
    page.get_by_label(SEARCH).press("Enter")
    expect(rows).to_have_text(["pending too", "abortedpending"])


def test_a_pause_freezes_the_view_and_resuming_says_what_was_missed(site, visit):
    topic = site.topic(numbered(50))
    page = visit(site, f"topics/{topic}?live=1")
    expect_offsets(page, range(49, -1, -1))
    write(site, topic, ["x"] * 10)
    expect_offsets(page, range(59, -1, -1))
    page.locator(".opener").nth(2).click()
    detail = page.locator(".detail")
    top = detail.bounding_box()["y"]
    write(site, topic, ["x"] * 5)
    expect_offsets(page, range(64, -1, -1))
    assert abs(detail.bounding_box()["y"] - top) < 2

    page.keyboard.press("l")
    write(site, topic, ["x"] * 3)
    expect_text(page, "New records have arrived.")
    expect_offsets(page, range(64, -1, -1))
    page.keyboard.press("l")
    expect(page.get_by_text("3 records arrived during the pause.")).to_be_in_viewport()
    expect_offsets(page, range(67, -1, -1))

    page.keyboard.press("l")
    expect_text(page, "Paused")
    write(site, topic, ["x"] * 232)
    page.keyboard.press("l")
    expect_text(page, "32 offsets before the latest 200 records went unseen")
    expect_offsets(page, [*range(299, 99, -1), 57])
    assert abs(detail.bounding_box()["y"] - top) < 2
    press(page, "Older")
    expect_offsets(page, range(99, 49, -1))


def test_an_open_record_near_the_end_stays_put_at_a_pause(site, visit):
    topic = site.topic(numbered(5))
    page = visit(site, f"topics/{topic}?live=1")
    page.locator(".opener").nth(2).click()
    top = page.locator(".detail").bounding_box()["y"]
    write(site, topic, ["x"] * 60)
    expect_offsets(page, range(64, -1, -1))
    page.keyboard.press("l")
    expect_text(page, "Paused")
    assert abs(page.locator(".detail").bounding_box()["y"] - top) < 2


def test_a_paused_view_outlives_an_outage(start_site, visit):
    site = start_site()
    topic = site.topic(numbered(3))
    page = visit(site, f"topics/{topic}?live=1")
    expect_offsets(page, [2, 1, 0])
    page.keyboard.press("l")
    expect_text(page, "Paused")
    write(site, topic, ["x"] * 100)
    broker = site.get("cluster")["brokers"][0]["id"]
    site.post(f"brokers/{broker}/stop")
    expect_text(page, "No broker is up")
    site.post(f"brokers/{broker}/start")
    expect_offsets(page, [2, 1, 0])
    page.keyboard.press("l")
    expect_text(page, "100 records arrived during the pause.")


def test_a_search_after_a_link_covers_the_topic_and_says_so(site, visit):
    orders = [{"status": "paid", "name": "Müller"}, {"status": "open", "note": "paid"}]
    records = [{"value": json.dumps(each, separators=",:"), "partition": 1} for each in orders]
    topic = site.topic([{"value": "first", "partition": 0}, *records], partitions=2)
    page = visit(site, f"topics/{topic}?partition=0&offset=0")
    expect(page.locator(".value pre")).to_have_text("first")
    for text in '"status": "paid",', "Müller":
        enter(page, SEARCH, text)
        expect(values(page)).to_have_text([records[0]["value"]])
    expect_text(page, "offsets 0 to 0 of partition 0, offsets 0 to 1 of partition 1: all that is")
    enter(page, SEARCH, "paid")
    expect(values(page)).to_have_count(2)
    for text in "status=open", '"status": "open",', "note = 'paid', status=open":
        enter(page, "JSON field=value", text)
        expect(values(page)).to_have_text([records[1]["value"]])
    enter(page, "JSON field=value", "status")
    expect(page.get_by_role("alert")).to_contain_text("is not of the form field=value")


def test_a_jump_to_an_offset_pages_both_ways_or_says_what_is_held(site, visit):
    topic = site.topic(numbered(200))
    site.post(f"topics/{topic}/delete-records", before="10")
    page = visit(site, f"topics/{topic}")
    for absent in "5", "200", "9" * 30:
        enter(page, "Jump to offset", absent)
        expect_text(page, f"has no offset {int(absent):,}: it holds offsets 10 to 199.")
    enter(page, "Jump to offset", "100")
    expect_offsets(page, range(100, 50, -1))
    for name, first, last in ("Newer", 150, 101), ("Newer", 199, 151), ("Older", 150, 101):
        press(page, name)
        expect_offsets(page, range(first, last - 1, -1))

    page.goto(f"{site.url}#/topics/{topic}?partition=0&offset=20&order=oldest")
    expect_offsets(page, range(20, 70))
    press(page, "Older")
    expect_offsets(page, range(10, 20))
    expect(button(page, "Older")).to_be_disabled()


def test_a_jump_to_a_marker_says_that_it_is_no_record(site, visit):
    topic = site.topic()
    site.transact(topic).abort_transaction()
    expect_text(visit(site, f"topics/{topic}?partition=0&offset=1"), "Offset 1 has no record")


def test_a_jump_to_a_time_takes_it_as_the_page_shows_it(site, visit):
    noon_ms = int(datetime(2020, 1, 31, 11, tzinfo=UTC).timestamp() * 1000)
    records = [
        {"value": f"{minute}", "timestamp": noon_ms + minute * 60_000, "partition": minute % 2}
        for minute in range(6)
    ]
    topic = site.topic(records, partitions=2, config={"retention.ms": -1})
    page = visit(site, f"topics/{topic}", timezone_id="Europe/Berlin")
    for time in "2020-01-31 12:03", "2020-01-31T11:02:00.001Z":
        enter(page, "Jump to time", time)
        expect(values(page)).to_have_text(["3", "4", "5"])
        press(page, "Older")
        expect(values(page)).to_have_text(["0", "1", "2"])
    for time, said in (
        ("15m", "No record is from that time or later."),
        ("2020-02-31", "There is no such time"),
        ("noon", "'noon' is not"),
    ):
        enter(page, "Jump to time", time)
        expect_text(page, said)


def test_a_large_value_is_shown_whole_and_is_laid_out_once(site, visit):
    document = [{"id": n, "name": f"item {n}"} for n in range(18_000)]
    topic = site.topic([{"value": json.dumps(document)}])
    page = visit(site, f"topics/{topic}?partition=0&offset=0&live=1")
    value = page.locator(".value pre")
    assert value.text_content() == json.dumps(document, indent=2)
    # Laying it out again would call this.
    page.evaluate("() => { window.parses = 0; String.prototype.repeat = () => `${++parses}`; }")
    write(site, topic, ["next"])
    expect_offsets(page, [1, 0])
    assert page.evaluate("() => parses") == 0
    press(page.locator(".value"), "Text")
    expect(value).to_have_class("text")
    assert value.text_content() == json.dumps(document)


def test_a_record_is_shown_though_an_earlier_poll_ends_just_after_it_is_sent(site, visit):
    page = visit(site, f"topics/{site.topic([{'value': 'a'}])}?tab=records")
    expect_offsets(page, [0])
    press(page, "Produce")
    fill(page, Value="b")
    page.evaluate("""() => {
      const send = fetch, held = () => new Promise((release) => window.held.push(release));
      window.held = [];
      window.fetch = async (url, ...rest) => {
        const response = await send(url, ...rest);
        if (window.held && /(search|faults)$/.test(url)) await held();
        return response;
      };
    }""")
    settled(lambda: page.evaluate("held.length") >= 2)

    press(page, "Send")
    settled(lambda: page.evaluate("held.length") >= 3)  # The reload that follows a change.
    page.evaluate("held.splice(0, 2).forEach((release) => release())")
    page.wait_for_timeout(200)
    page.evaluate("() => { held.forEach((release) => release()); window.held = undefined; }")

    expect_offsets(page, [1, 0])
