"""`make test` runs the console in Chromium. `make test-full` adds Firefox, and ZooKeeper."""

from contextlib import ExitStack, contextmanager
from functools import partial
from uuid import uuid4

import pytest
from playwright.sync_api import expect, sync_playwright

from compat_tests.harness.toolchains import require
from compat_tests.harness.waiting import settled
from compat_tests.harness.zookeeper import ZooKeeper
from tests.devtools.web.console.steps import SETUPS, press
from tests.devtools.web.site import Site

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-sync"]
REPLICATION_OF_INTERNAL_TOPICS = (
    "offsets.topic.replication.factor",
    "transaction.state.log.replication.factor",
    "transaction.state.log.min.isr",
)


@pytest.fixture(scope="module", params=SETUPS)
def setup(request):
    return request.param


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture
def download(downloads):
    """Presses a button and returns the file. Over BiDi, Playwright has no event for it."""

    def finished():
        files = [f for f in downloads.iterdir() if f.suffix not in (".part", ".crdownload")]
        return [each for each in files if each.stat().st_size]

    def press_and_wait(scope):
        for earlier in downloads.iterdir():
            earlier.unlink()
        press(scope, "Download")
        return settled(finished)[0]

    return press_and_wait


@pytest.fixture(scope="module")
def browser(setup, downloads):
    """Not for the session: while Playwright is open, this thread can run no asyncio loop."""
    path = require("firefox-esr" if setup == "firefox" else "chromium")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if setup == "firefox":  # This channel drives an unpatched Firefox, over WebDriver BiDi.
            launch = partial(playwright.firefox.launch, channel="moz-firefox")
        else:
            launch = partial(playwright.chromium.launch, args=FLAGS)
        yield launch(executable_path=path, downloads_path=downloads)


@pytest.fixture(scope="module")
def new_site(setup, tmp_path_factory):
    with ExitStack() as running:
        zookeeper = setup == "zookeeper" and running.enter_context(
            ZooKeeper(tmp_path_factory.mktemp("zookeeper"))
        )

        def new(overrides=None, brokers=1, flags=()):
            shared = {}
            if zookeeper:
                shared = dict.fromkeys(REPLICATION_OF_INTERNAL_TOPICS, 1)
                shared["zookeeper.connect"] = f"{zookeeper.address}/{uuid4().hex}"
            return Site(tmp_path_factory.mktemp("site"), shared | (overrides or {}), brokers, flags)

        yield new


@pytest.fixture(scope="module")
def site(new_site):
    """Shared, so a test picks names of its own."""
    with new_site() as shared:
        yield shared


@pytest.fixture
def start_site(new_site):
    with ExitStack() as running:
        yield lambda *args, **options: running.enter_context(new_site(*args, **options))


@contextmanager
def visits(browser):
    """A script's error, a breach of the policy or a request to elsewhere fails the test."""
    troubles, contexts = [], []

    def open_page(site, place="", **options):
        contexts.append(browser.new_context(**options))
        page, home = contexts[-1].new_page(), site.url
        page.on("pageerror", lambda error: troubles.append(error))
        page.on("console", lambda said: "Policy" in said.text and troubles.append(said.text))
        page.on("request", lambda asked: home in asked.url or troubles.append(asked.url))
        page.goto(f"{home}#/{place}")
        assert troubles == []
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert troubles == []


@pytest.fixture
def visit(browser):
    with visits(browser) as open_page:
        yield open_page


@pytest.fixture(scope="module")
def go_to(browser, site):
    """One page of the shared site for a whole module, since opening one takes about a second."""
    with visits(browser) as open_page:
        page = open_page(site, "brokers")

        def go(place):
            page.evaluate("(place) => (location.hash = `#/${place}`)", place)
            return page

        yield go
