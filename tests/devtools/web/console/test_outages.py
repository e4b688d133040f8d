"""What the console says when it cannot know, and what it says of requests and faults."""

import socket

import pytest
from playwright.sync_api import expect

from tests.devtools.web.console.steps import (
    confirm,
    expect_text,
    fill,
    in_one_process,
    on_zookeeper,
    press,
)
from wirebroker.protocol import frames
from wirebroker.protocol.messages import metadata


def send_metadata_requests(site, client_id, topic, count):
    request = metadata.Request([metadata.MetadataRequestTopic(name=topic)])
    with socket.create_connection((site.host, site.port)) as wire, wire.makefile("rb") as replies:
        for number in range(count):
            wire.sendall(frames.write_request(request, 12, number, client_id))
            replies.read(int.from_bytes(replies.read(4)))


def test_a_frozen_process_is_not_shown_as_connected(site, visit):
    page = visit(site)
    status = page.locator(".status .pulse")
    expect(status).to_have_text("Connected")
    with site.frozen():
        expect(status).to_have_text("No answer")
        expect(page.get_by_role("alert")).to_contain_text("out of date")
    expect(status).to_have_text("Connected")


@in_one_process
def test_what_an_offline_broker_holds_is_named_or_unknown(start_site, visit):
    site = start_site({"offsets.topic.replication.factor": 1}, brokers=2)
    topic = site.topic([{"value": "x", "partition": n % 2} for n in range(6)], partitions=2)
    site.commit("billing", topic, 1)
    page = visit(site)
    stats = page.locator(".stat strong")
    expect(stats).to_have_text(["2 / 2", "1", "1", "5"])
    coordinator = site.get("topics/__consumer_offsets")["partitions"][0]["leader"]
    leaders = [each["leader"] for each in site.get(f"topics/{topic}")["partitions"]]

    site.post(f"brokers/{3 - coordinator}/stop")
    expect(stats).to_have_text(["1 / 2", "1", "1", f"≥ {2 + leaders.index(coordinator)}"])
    site.post(f"brokers/{3 - coordinator}/start")
    site.post(f"brokers/{coordinator}/stop")
    expect(stats).to_have_text(["1 / 2", "1", "≥ 1", "unknown"])
    expect_text(page, "2 partitions, 1 offline")
    expect(page.get_by_role("region", name="Offline partitions").locator("td")).to_have_text(
        [
            *(topic, str(leaders.index(coordinator)), str(coordinator)),
            *("__consumer_offsetsinternal", "0", str(coordinator)),
        ]
    )
    page.keyboard.press("3")
    expect(page.locator("tbody tr")).to_contain_text("coordinator offline")
    page.reload()
    expect_text(page, "1 of the 1 partitions of __consumer_offsets is offline")
    expect(page.get_by_text("No groups yet")).to_have_count(0)
    page.keyboard.press("2")
    expect(page.locator("tbody tr")).to_contain_text("≥ 3")

    page.keyboard.press("5")
    survivor = page.get_by_role("region", name=f"Broker {3 - coordinator}")
    expect(survivor.locator("dd")).to_have_text(["1", "1", "1"])
    press(survivor, "Stop")
    expect(survivor.locator("dd")).to_have_text(["\u2013"] * 3)
    page.keyboard.press("1")
    expect(stats).to_have_text(["0 / 2", *["\u2013"] * 3])
    expect_text(page, "No broker is up")


@on_zookeeper
def test_brokers_of_other_processes_are_shown_until_they_are_fenced(start_site, visit):
    first = start_site({"broker.id": 1})
    second = start_site({"zookeeper.connect": first.overrides["zookeeper.connect"], "broker.id": 2})
    page = visit(first, "brokers")
    remote = page.get_by_role("region", name="Broker 2")
    expect(remote).to_contain_text("In another process")
    expect(page.locator("main button")).to_have_text(["Advance the clock", "Restart", "Stop"])
    topic = first.topic([{"value": "x", "partition": n} for n in (0, 1)], partitions=2)
    page.goto(f"{first.url}#/topics/{topic}")
    expect(page.locator(".record")).to_have_count(2)
    second.stop()
    page.keyboard.press("1")
    expect(page.locator(".stat strong").first).to_have_text("1 / 2")
    expect(page.get_by_role("region", name="Offline partitions")).to_contain_text(topic)


def test_all_kept_requests_are_shown_and_filtering_keeps_the_pause(site, visit):
    topic = site.topic()
    send_metadata_requests(site, "early", topic, 600)
    send_metadata_requests(site, "late", topic, 400)
    page = visit(site, "requests")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(1000)
    press(page, "Pause")
    send_metadata_requests(site, "late", topic, 100)
    page.get_by_role("searchbox").fill("metadata LATE")
    expect_text(page, "Paused: 400 requests of the last 1,000.")
    press(page, "Pause")
    expect(rows).to_have_count(500)


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"Topic": "orders "}, "No topic can be named 'orders '. Did you mean 'orders'?"),
        ({"Topic": "orders", "Partition": "1"}, "has no partition 1: it has 0 to 0."),
    ],
)
def test_a_fault_that_cannot_match_has_a_warning(site, visit, fields, warning):
    site.attempt("POST", "topics", name="orders")
    page = visit(site, "faults")
    press(page, "New fault")
    fill(page, Error="NOT_ENOUGH_REPLICAS", **fields)
    confirm(page, "Add")
    expect(page.locator("tbody .warning")).to_contain_text(warning)
    site.call("DELETE", "faults")


def test_a_faults_hits_lead_to_its_requests_however_many_have_come_since(site, visit):
    topic = site.topic()
    site.post("faults", api="Metadata", delay_ms=1, times=2, client_id="slowed")
    send_metadata_requests(site, "slowed", topic, 1100)
    page = visit(site, "faults")
    page.get_by_role("link", name="2 of 2").click()
    expect(page.locator("tbody tr", has_text="slowed")).to_have_count(2)
    site.call("DELETE", "faults")
