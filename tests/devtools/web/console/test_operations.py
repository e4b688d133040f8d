"""Changing topics, groups and transactions, and the buttons and forms that do it."""

import pytest
from confluent_kafka import KafkaException
from playwright.sync_api import expect

from tests.devtools.web.console.steps import (
    button,
    confirm,
    expect_offsets,
    expect_text,
    fill,
    in_one_process,
    press,
    write,
)
from wirebroker.testing import Cluster

# The controls, and the cells, that reach past either side of the window or of what clips them.
CUT_OFF = """() => [...document.querySelectorAll("a, button, input, select, textarea, .list td")]
  .filter((each) => {
    const [own, outer] = [each, each.closest(".card, dialog, aside, main")].map((e) => e.getBoundingClientRect());
    return own.width && (own.left < outer.left || own.right > Math.min(outer.right, innerWidth) + 1);
  })
  .map((each) => each.outerHTML)"""  # noqa: E501


def test_a_topic_is_altered_truncated_and_saved(site, visit, download):
    topic = site.topic()
    page = visit(site, f"topics/{topic}?tab=settings&filter=delete retention")
    press(page.locator("tr", has_text="delete.retention.ms"), "Edit")
    fill(page, Value="soon")
    press(page, "Save")
    expect(page.get_by_role("dialog")).to_contain_text("INVALID_CONFIG")
    fill(page, Value="5000")
    confirm(page, "Save")
    assert site.get(f"topics/{topic}/config")["delete.retention.ms"]["value"] == "5000"
    press(page, "Use the default")
    expect(page.locator("tbody")).to_contain_text("86400000")

    page.get_by_role("link", name="Partitions").click()
    press(page, "Add partitions")
    fill(page, **{"New total": "7"})
    confirm(page, "Add")
    expect(page.locator("tbody tr")).to_have_count(7)

    page.get_by_role("link", name="Records").click()
    press(page, "Produce")
    fill(page, Key="key", Value="a\n\nb\nc")
    page.get_by_label("Each line").check()
    page.get_by_label("Hash keys as").select_option("librdkafka")
    confirm(page, "Send")
    expect_offsets(page, [2, 1, 0])
    delivered, producer = [], site.producer()
    producer.produce(topic, b"d", b"key", on_delivery=lambda _, sent: delivered.append(sent))
    assert (producer.flush(30), delivered[0].offset()) == (0, 3)
    press(page, "Delete records")
    fill(page, Before="2")
    confirm(page, "Delete records")
    expect_offsets(page, [3, 2])

    page.keyboard.press("2")
    press(page, "Snapshot")
    fill(page, Topics=topic)
    with Cluster(snapshot=download(page.get_by_role("dialog"))) as copy:
        assert [(each.offset, each.value) for each in copy.read(topic)] == [(2, b"c"), (3, b"d")]


def test_lag_counts_what_is_left_to_read_and_offsets_are_reset(site, visit):
    records = [{"value": "x", "partition": n % 2} for n in range(20)]
    group = topic = site.topic(records, partitions=2)
    site.commit(group, topic, 1)
    site.post(f"topics/{topic}/delete-records", partition=0, before="4")
    page = visit(site, f"groups/{group}")
    lags = page.get_by_role("region", name="Offsets").locator("td.lag")
    expect(lags).to_have_text(["6", "10"])
    assert (site.get("groups/lag", group=group), site.get("groups", group=group)[0]["lag"]) == (
        {"lag": 16},
        9,
    )

    press(page, "Reset offsets")
    page.get_by_label("To", exact=True).select_option("An offset")
    fill(page, **{"Offset, time or shift": "7"})
    press(page, "Preview")
    cells = page.get_by_role("dialog").locator("td")
    expect(cells).to_have_text([topic, "0", "1", "7", topic, "1", "\u2013", "7"])
    assert len(site.get("groups/offsets", group=group)) == 1
    confirm(page, "Reset")
    expect(lags).to_have_text(["3", "3"])
    press(page, "Reset offsets")
    page.get_by_label("To", exact=True).select_option("A shift")
    fill(page, Partition="1", **{"Offset, time or shift": "-2"})
    confirm(page, "Reset")
    expect(lags).to_have_text(["3", "5"])

    with site.consumer(group, session_timeout_ms=90_000, heartbeat_interval_ms=30_000) as consumer:
        consumer.subscribe([topic])
        assert consumer.poll(30)
        members = page.get_by_role("region", name="Members")
        expect(members.locator("td.lag")).to_have_text("8")
        press(members, "Evict")
        expect(members).to_contain_text("No members")


def test_a_transaction_is_aborted(site, visit):
    topic = site.topic()
    producer = site.transact(topic)
    page = visit(site, "transactions")
    press(page.locator("tr", has_text=topic), "Abort")
    confirm(page, "Abort")
    with pytest.raises(KafkaException, match="fenced"):
        producer.commit_transaction()


def test_a_table_sorts_numbers_as_numbers_and_keeps_its_order(site, visit):
    for name, count in ("b", 1000), ("a", 9), ("c", 20):
        site.post("topics", name=f"sorted-{name}")
        site.post(f"topics/sorted-{name}/records", records=[{"value": ""}] * count)
    page = visit(site, "topics?filter=sorted-")
    names = page.locator("tbody a")
    for title, order in ("Offsets held", "bca"), ("Offsets held", "acb"), ("Topic", "abc"):
        press(page, title)
        expect(names).to_have_text([f"sorted-{name}" for name in order])
    press(page, "Topic")
    site.post("topics", name="sorted-d")
    expect(names).to_have_text([f"sorted-{name}" for name in "dcba"])


def test_a_double_click_acts_once_and_a_waiting_button_shows_it(site, visit):
    site.call("DELETE", "faults")
    for _ in range(3):
        site.post("faults", api="Fetch", delay_ms=1, client_id="nobody")
    page = visit(site, "faults")
    button(page, "Remove").first.click()
    expect(page.locator("tbody tr")).to_have_count(2)
    button(page, "Remove").first.dispatch_event("click", {"detail": 2})  # On the next row's.
    button(page, "New fault").dblclick()
    expect(page.get_by_role("dialog")).to_have_count(1)
    confirm(page, "Cancel")
    assert len(site.get("faults")) == 2
    with site.frozen():
        button(page, "Remove").first.click()
        expect(button(page, "Remove").first).to_have_attribute("aria-busy", "true")
        button(page, "Remove").first.dispatch_event("click")
    expect(page.locator("tbody tr")).to_have_count(1)
    expect(page.locator(".toast.bad")).to_have_count(0)
    site.call("DELETE", "faults")


@in_one_process
def test_a_pending_send_is_cancelled_and_what_cannot_be_says_so(start_site, visit):
    site = start_site(brokers=2)
    topic = site.topic(replication_factor=2, config={"min.insync.replicas": 2})
    page = visit(site, f"topics/{topic}")
    site.post("brokers/2/stop")
    press(page, "Produce")
    fill(page, Value="cancelled")
    with page.expect_request(lambda asked: asked.url.endswith("/records")):
        press(page, "Send")
    expect(button(page, "Send")).to_have_attribute("aria-busy", "true")
    confirm(page, "Cancel")
    expect_text(page, "Cancelled.")
    site.post("brokers/2/start")
    write(site, topic, ["sent later"])  # So the ISR is whole, and a retry would be taken too.
    late = site.attempt("GET", f"topics/{topic}/records", count=2, timeout_s=1)
    assert "has 1 of 2 records" in late.text

    page.keyboard.press("5")
    press(page, "Restart")
    with site.frozen():
        press(page.get_by_role("dialog"), "Restart")
        expect(page.get_by_role("dialog")).to_contain_text("goes on if you close the form")
        expect(button(page, "Cancel")).to_have_count(0)
        confirm(page, "Close")
    expect_text(page, "Restarted")


def test_a_form_does_not_act_on_a_later_topic_of_the_same_name(site, visit):
    topic = site.topic()
    page = visit(site, f"topics/{topic}")
    press(page, "Delete")
    site.call("DELETE", f"topics/{topic}")
    site.post("topics", name=topic)
    press(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_role("dialog")).to_contain_text("created again since this form was opened")
    page.goto(f"{site.url}#/groups")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_deleting_an_internal_topic_needs_its_name(site, visit):
    site.commit("any", site.topic(), 0)
    page = visit(site, "topics/__consumer_offsets?tab=partitions")
    press(page, "Delete")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("it holds every group, with its committed offsets")
    press(dialog, "Delete")
    expect(dialog.get_by_role("alert")).to_have_text("Type __consumer_offsets to go on.")
    assert site.get("groups/offsets", group="any")


def test_no_control_is_cut_off_on_a_phone(site, visit):
    group = topic = site.topic([{"key": "k" * 200, "value": '{"a": "%s"}' % ("v" * 300)}])
    site.commit(group, topic, 0)
    producer = site.transact(topic)
    fault = site.post("faults", api="Produce", error="NOT_ENOUGH_REPLICAS_AFTER_APPEND", topic="x ")
    page = visit(site, viewport={"width": 340, "height": 700})
    for place, *forms in (
        ("overview",),
        ("topics", "New topic", "Snapshot"),
        (f"topics/{topic}?partition=0&offset=0", "Produce", "Delete records"),
        (f"topics/{topic}?tab=partitions",),
        (f"topics/{topic}?tab=settings",),
        ("groups",),
        (f"groups/{group}", "Reset offsets"),
        ("transactions",),
        ("brokers", "Advance the clock"),
        ("requests",),
        ("faults", "New fault"),
    ):
        page.goto(f"{site.url}#/{place}")
        expect(page.locator("main :is(td, .facts, .chart)").first).to_be_visible()
        expect(page.locator(".loading")).to_have_count(0)
        assert page.evaluate(CUT_OFF) == [], place
        for name in forms:
            press(page, name)
            expect(page.get_by_role("dialog")).to_be_visible()
            assert page.evaluate(CUT_OFF) == [], name
            confirm(page, "Cancel")
    site.call("DELETE", f"faults/{fault['id']}")
    producer.abort_transaction()
