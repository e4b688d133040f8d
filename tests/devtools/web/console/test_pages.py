"""A tour of the console's pages."""

import pytest
from playwright.sync_api import expect

from tests.devtools.web.console.steps import confirm, fill, in_one_process, press

MARKUP = '<img src=x onerror="document.title=1">'


def test_a_topic_is_made_and_written_to_and_a_mistake_loses_nothing(site, visit):
    page = visit(site, "topics")
    press(page, "New topic")
    fill(page, Name="by hand", Partitions="2")
    press(page, "Create")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("INVALID_TOPIC")
    fill(page, Name="by-hand")
    page.keyboard.press("Enter")
    expect(page.get_by_text("2 partitions, 1 replica")).to_be_visible()
    expect(page.get_by_text("No records here")).to_be_visible()

    page.keyboard.press("n")
    fill(page, Key="ff 0", Value="two\nlines", Headers="a=b=c")
    page.get_by_label("Key format").select_option("Hex")
    press(page, "Send")
    expect(page.get_by_role("dialog")).to_contain_text("The key is not hex")
    fill(page, Key="ff 00")
    page.keyboard.press("Control+Enter")
    expect(page.locator(".record")).to_contain_text("hex ff 00")
    (record,) = site.get("topics/by-hand/records")
    assert (record["key"], record["value"]) == ({"base64": "/wA="}, "two\nlines")
    assert record["headers"] == [["a", "b=c"]]


def test_a_record_is_shown_unrounded_and_as_text(site, visit, download):
    value = '{"n":18446744073709551615,"x":1.10,"x":[{},"<b>\\u00e9\\"]"]}'
    record = {"value": value, "key": MARKUP, "headers": [[MARKUP, MARKUP]], "timestamp": 2**62 + 1}
    topic = site.topic([{"value": "before"}, record, {"value": "after"}])
    page = visit(site, f"topics/{topic}?partition=0&offset=1")
    assert page.locator(".value pre").text_content().splitlines() == [
        "{",
        '  "n": 18446744073709551615,',
        '  "x": 1.10,',
        '  "x": [',
        "    {},",
        '    "<b>\\u00e9\\"]"',
        "  ]",
        "}",
    ]
    expect(page.locator(".record .opener")).to_have_text(["1", "0"])
    expect(page.locator(".detail")).to_contain_text(f"Timestamp {2**62 + 1}")
    expect(page.locator(".key pre, .headers > *")).to_have_text([MARKUP] * 3)
    assert page.locator("main img, main b").count() == 0
    press(page.locator(".value"), "Hex")
    expect(page.locator(".value pre")).to_contain_text("000000 7b 22 6e 22")
    assert download(page.locator(".value")).read_text() == value


def test_records_are_paged_and_searched_by_keyboard(site, visit):
    page = visit(site, f"topics/{site.topic([{'value': f'v{n};'} for n in range(120)])}")
    offsets = page.locator(".record .opener")
    for key, first, last in (("", 119, 70), ("]", 69, 20), ("]", 19, 0), ("[", 69, 20)):
        page.keyboard.type(key)
        expect(offsets).to_have_text([str(n) for n in range(first, last - 1, -1)])
    page.keyboard.type("/V100;\n")
    expect(offsets).to_have_text(["100"])
    page.reload()
    expect(page.get_by_text("1 record among 120 records read")).to_be_visible()
    page.keyboard.type("j\n")
    expect(page.locator(".value pre")).to_have_text("v100;")
    page.go_back()
    expect(page.get_by_role("searchbox")).to_have_value("")


def test_the_live_tail_adds_records_and_learns_their_fate(site, visit):
    topic = site.topic()
    producer = site.transact(topic)
    page = visit(site, "transactions")
    page.get_by_role("row", name="ongoing").get_by_role("link", name=topic).click()
    rows = page.locator(".record td:last-child")
    expect(rows).to_have_text(["openpending", "abortedundone", "kept"])
    press(page, "Live")
    expect(page.get_by_text("Following the end")).to_be_visible()
    page.get_by_role("searchbox").fill("half typed")
    producer.abort_transaction()
    site.post(f"topics/{topic}/records", records=[{"value": "fresh"}])
    expect(rows).to_have_text(["fresh", "abortedpending", "abortedundone", "kept"])
    expect(page.get_by_role("searchbox")).to_be_focused()
    expect(page.get_by_role("searchbox")).to_have_value("half typed")

    site.call("DELETE", f"topics/{topic}")
    site.post(f"topics/{topic}/records", records=[{"value": "anew"}])
    expect(rows).to_have_text(["anew"])


def test_a_group_of_any_name_shows_its_members_and_lag(site, visit):
    topic, group = site.topic([{"value": "x"}] * 7), f"{MARKUP}/?#%"
    site.commit(group, topic, 2)
    with site.consumer(group, client_id=MARKUP) as consumer:
        consumer.subscribe([topic])
        assert consumer.poll(30).offset() == 2
        page = visit(site, "groups")
        page.keyboard.type("/<IMG src")
        expect(page.locator("tbody tr")).to_have_count(1)
        expect(page.get_by_role("searchbox")).to_have_value("<IMG src")
        page.get_by_role("link", name=group).click()
        members = page.get_by_role("region", name="Members")
        expect(members.locator("td").first).to_have_text(MARKUP)
    offsets = page.get_by_role("region", name="Offsets")
    expect(offsets.locator("td")).to_have_text([topic, "0", "\u2013", "2", "7", "5"])
    expect(page.locator(".legend")).to_have_text(f"{group}5")
    assert page.locator("main img").count() == 0


def test_a_fault_is_added_and_shows_in_requests_and_charts(site, visit):
    topic, error = site.topic(), "NOT_ENOUGH_REPLICAS"
    site.call("DELETE", "faults")
    page = visit(site, "faults")
    press(page, "New fault")
    fill(page, Error=error, Times="1", Topic=topic)
    press(page, "Add")
    expect(page.locator("tbody tr")).to_contain_text("0 of 1")
    producer = site.producer()
    producer.list_topics(topic)
    producer.produce(topic, b"x")
    assert producer.flush(30) == 0
    expect(page.locator("tbody tr")).to_contain_text("spent")
    press(page, "Remove")
    expect(page.get_by_text("No faults")).to_be_visible()

    page.keyboard.press("1")
    chart = page.get_by_role("img", name="Throughput")
    expect(chart.locator(".curve")).to_have_count(2)
    page.get_by_role("link", name="See all").click()
    expect(page.locator("tbody tr", has_text=topic)).to_contain_text(error)


@pytest.mark.full
@in_one_process
def test_every_other_button_does_what_it_says(start_site, visit):
    site = start_site(brokers=2)
    records = [{"key": "k", "value": "needle"}] + [{"key": "k", "value": "hay"}] * 45_000
    topic = site.topic(records, replication_factor=2, config={"cleanup.policy": "compact"})
    site.commit("idle", topic, 1)
    page = visit(site, f"topics/{topic}?search=needle")
    dialog = page.get_by_role("dialog")
    expect(page.get_by_text("1 record among 45,001 records read")).to_be_visible()
    press(page, "Compact")
    expect(page.get_by_text("No record matches")).to_be_visible()

    heir = 3 - site.get(f"topics/{topic}")["partitions"][0]["leader"]
    page.get_by_role("link", name="Partitions").click()
    press(page, "Move leader")
    press(dialog, "Move")
    expect(page.get_by_title(f"Broker {heir}: leader")).to_be_visible()

    page.goto(f"{site.url}#/groups/idle")
    page.get_by_role("img", name="Consumer lag").hover()
    expect(page.locator(".legend time")).to_be_visible()
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No groups yet")).to_be_visible()

    page.keyboard.press("5")
    press(page, "Advance the clock")
    press(dialog, "Advance")
    expect(page.get_by_text("Clock 1 h ahead")).to_be_visible()
    for verb in ("Restart", "Reset"):
        press(page, verb)
        confirm(page, verb)
    page.keyboard.press("2")
    expect(page.get_by_text("No topics yet")).to_be_visible()

    page.goto(f"{site.url}#/topics/{site.topic()}")
    press(page, "Delete")
    press(dialog, "Delete")
    expect(page.get_by_text("No topics yet")).to_be_visible()
    assert [each["name"] for each in site.get("topics")] == ["__consumer_offsets"]
    page.keyboard.press("?")
    expect(dialog).to_contain_text("Follow new records")


@in_one_process
def test_brokers_are_run_from_behind_a_token_until_nothing_answers(start_site, visit, monkeypatch):
    monkeypatch.setenv("WIREBROKER_HTTP_TOKEN", "sesame")
    site = start_site(brokers=2)
    site.token = "sesame"
    topic = site.topic(replication_factor=2)
    page = visit(site, "brokers", http_credentials={"username": "", "password": "sesame"})
    second = page.get_by_role("region", name="Broker 2")
    for order, state in (("Cut off", "cut off"), ("Reconnect", "running"), ("Stop", "stopped")):
        press(second, order)
        expect(second.locator(".badge").last).to_have_text(state)
    page.goto(f"{site.url}#/topics/{topic}?tab=partitions")
    expect(page.get_by_title("Broker 2: out of sync")).to_be_visible()
    page.get_by_role("link", name="Settings").click()
    expect(page.locator("tr", has_text="cleanup.policy")).to_contain_text("delete")

    page.keyboard.press("t")
    page.goto(f"{site.url}#/topics/absent")
    page.reload()
    expect(page.get_by_text("No such topic")).to_be_visible()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    site.stop()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
