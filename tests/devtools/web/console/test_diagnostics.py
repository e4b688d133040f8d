"""Findings, group and transaction history, chaos, and the triggers of a fault."""

import re

import pytest
from playwright.sync_api import expect

from compat_tests.harness.waiting import assert_becomes
from tests.devtools.web.console.steps import (
    button,
    confirm,
    expect_text,
    fill,
    in_one_process,
    press,
)

MARKUP = "<b>ada</b>"


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def rows(page, title):
    return card(page, title).locator("tbody tr")


def cell(row, title):
    return row.locator(f'[data-title="{title}"]')


def send(producer, topic):
    producer.list_topics(topic)
    producer.produce(topic, b"x")
    assert producer.flush(30) == 0


def join(consumer, topic):
    consumer.subscribe([topic])
    assert_becomes(lambda: consumer.poll(0.05) or bool(consumer.assignment()), True)


@in_one_process
def test_a_finding_shows_on_the_overview_until_a_reset(site, go_to):
    site.post("cluster/reset")
    send(site.producer(client_id=MARKUP, acks=1), site.topic())
    findings = site.get("findings")
    assert findings

    page = go_to("overview")

    shown = [each[name] for each in findings for name in ("code", "client_id", "message")]
    expect(rows(page, "Findings").locator("td")).to_have_text(shown)
    expect(cell(rows(page, "Findings").first, "Client")).to_have_text(MARKUP)
    site.post("cluster/reset")
    expect(card(page, "Findings")).to_have_count(0)


def test_a_group_keeps_its_rebalances_once_it_is_empty_or_deleted(site, go_to):
    topic = site.topic(partitions=2)
    site.commit(topic, topic, 0)
    with site.consumer(topic, client_id=MARKUP) as consumer:
        join(consumer, topic)

    page = go_to(f"groups/{topic}")

    expect_text(page, "No members")
    both = rows(page, "Rebalances")
    expect(cell(both, "Cause")).to_contain_text([f"{MARKUP}left", f"{MARKUP}joined"])
    moved = [f"{topic} 0, 1{MARKUP} → none", f"{topic} 0, 1none → {MARKUP}"]
    expect(cell(both, "Moved")).to_have_text(moved)
    expect(cell(both, "Generation")).to_have_text(["2", "1"])
    expect(cell(both, "Members")).to_have_text(["0", "1"])
    expect(cell(both, "Took")).to_have_text([re.compile(r"^[\d.]+ m?s$")] * 2)

    press(page, "Delete")
    confirm(page, "Delete")
    expect(page.get_by_role("heading", name="Groups", exact=True)).to_be_visible()
    go_to(f"groups/{topic}")
    expect_text(page, "No such group")
    expect(both).to_have_count(2)


def test_ended_transactions_show_their_outcome_and_who_fenced_them(site, go_to):
    topic = site.topic()
    site.transact(topic)
    site.producer(transactional_id=topic, client_id=MARKUP).init_transactions()

    page = go_to("transactions")

    own = rows(page, "Ended").filter(has_text=topic)
    expect(cell(own, "Outcome")).to_have_text([f"fenced by {MARKUP}", "aborted", "committed"])
    expect(cell(own, "Partitions")).to_have_text([f"{topic} 0"] * 3)


@pytest.mark.full
def test_with_diagnostics_off_no_page_complains(start_site, visit):
    site = start_site(flags=["--no-diagnostics"])
    site.commit("readers", site.topic(), 0)
    page = visit(site, "brokers")
    for place, path, last in [
        ("overview", "findings", "No errors"),
        ("groups/readers", "groups/history", "No members"),
        ("transactions", "transactions/history", "No open transactions"),
    ]:
        with page.expect_response(re.compile(f"/api/{path}")) as refused:
            page.goto(f"{site.url}#/{place}")
        assert refused.value.status == 400
        expect_text(page, last)
        expect(page.locator(".loading")).to_have_count(0)
        page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
        assert page.get_by_role("alert").count() == 0
        assert page.get_by_role("region", name=re.compile("Findings|Rebalances|Ended")).count() == 0


def test_chaos_is_switched_on_and_its_timeline_links_to_the_requests(site, go_to):
    topic, seed = site.topic(), 2**53 + 1
    producer = site.producer(client_id=MARKUP, enable_idempotence=True, reconnect_backoff_ms=5)
    page = go_to("faults")
    press(page, "Start chaos")
    fill(page, **{"Seed": str(seed), "Interval in ms": "50"})
    confirm(page, "Start")
    expect(card(page, "Chaos")).to_contain_text(f"Seed {seed}, about every 50 ms")

    assert_becomes(lambda: send(producer, topic) or bool(site.get("chaos")["events"]), True)
    press(page, "Stop chaos")

    expect(button(page, "Start chaos")).to_be_visible()
    status = site.get("chaos")
    assert not status["is_on"]
    event, oldest = status["events"][0], rows(page, "Chaos").last
    expect(cell(oldest, "What happened")).to_have_text(event["description"])
    oldest.get_by_role("link").click()
    expect(button(page, f"Fault {event['fault']} only")).to_be_visible()
    expect(cell(page.locator("tbody tr"), "Client")).to_have_text([MARKUP])


def test_a_fault_takes_a_trigger_and_an_action_and_those_of_chaos_are_marked(site, go_to):
    site.call("DELETE", "faults")
    site.post("chaos/schedule", faults=[{"api": "EndTxn", "drop": "response"}])
    seed = 2**63 - 1
    page = go_to("faults")
    press(page, "New fault")
    form = page.get_by_role("dialog")
    expect(form.get_by_label("Max bytes")).to_be_hidden()
    form.get_by_label("API").select_option("Fetch")
    form.get_by_label("Action").select_option("evict-member")
    form.get_by_label("Apply the request first").check()
    fill(
        page, After="2", **{"Max bytes": "9", "Rate, 0 to 1": "0.25", "Seed of the rate": str(seed)}
    )
    confirm(page, "Add")

    planned, added = site.get("faults")
    typed = {"after": 2, "rate": 0.25, "seed": seed, "max_bytes": 9, "action": "evict-member"}
    assert added == added | typed | {"applied": True}
    listed = page.locator("tbody tr")
    expect(cell(listed, "Id")).to_have_text([f"{planned['id']}chaos", str(added["id"])])
    effects = cell(listed.last, "Effect").locator(".badge")
    expect(effects).to_have_text(["applied first", "evict a member", "at most 9 bytes"])
    expect(cell(listed.last, "For")).to_contain_text(f"after 2 requestsrate 0.25, seed {seed}")
    expect(card(page, "Chaos")).to_contain_text("A test's run")
    site.call("DELETE", "chaos")
