"""What a user does on a page."""

import pytest
from playwright.sync_api import expect

SETUPS = [
    pytest.param("chromium", marks=pytest.mark.slow),
    pytest.param("firefox", marks=pytest.mark.full),
    pytest.param("zookeeper", marks=pytest.mark.full),
]
# One process runs several brokers only without ZooKeeper.
in_one_process = pytest.mark.parametrize("setup", SETUPS[:2], indirect=True)
on_zookeeper = pytest.mark.parametrize("setup", SETUPS[2:], indirect=True)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def press(scope, name):
    button(scope, name).click()


def fill(page, **fields):
    for label, text in fields.items():
        field = page.get_by_role("dialog").get_by_label(label, exact=True)
        field.evaluate("(field) => (field.value = '')")  # Over BiDi, `fill` adds to a number.
        field.fill(text)


def confirm(page, verb):
    press(page.get_by_role("dialog"), verb)
    expect(page.get_by_role("dialog")).to_have_count(0)


def enter(page, label, text):
    page.get_by_label(label).fill(text)
    page.keyboard.press("Enter")


def expect_offsets(page, offsets):
    expect(page.locator(".record .opener")).to_have_text([str(each) for each in offsets])


def expect_text(page, text):
    expect(page.locator("body")).to_contain_text(text)


def write(site, topic, values):
    site.post(f"topics/{topic}/records", records=[{"value": value} for value in values])
