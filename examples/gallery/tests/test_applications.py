"""Ordinary tests, which know nothing of faults. Each runs on an application and on its twin."""

from collections import Counter, deque

import pytest

from examples.gallery import (
    commit_before_processing,
    ignored_delivery_errors,
    no_acknowledgement,
    no_idempotence,
    offsets_outside_transaction,
    read_uncommitted,
    reordering_on_retry,
    repeated_side_effect,
    resend_on_timeout,
    short_poll_as_end,
    stale_start_offsets,
    state_past_revocation,
    unhandled_commit_failure,
)


def both(module):
    return pytest.mark.parametrize("run", [module.buggy, module.fixed], ids=["buggy", "fixed"])


def numbered(name, count):
    return [f"{name} {number}" for number in range(count)]


def texts(records):
    return [each.value.decode() for each in records]


@both(no_idempotence)
@pytest.mark.kafka(topics={"orders": 1})
def test_no_idempotence(kafka, run):
    orders = numbered("order", 5)
    run(kafka.bootstrap_servers, orders)
    assert texts(kafka.read("orders")) == orders


@both(reordering_on_retry)
@pytest.mark.kafka(topics={"pages": 1})
def test_reordering_on_retry(kafka, run):
    revisions = [each.ljust(5000) for each in numbered("revision", 20)]
    run(kafka.bootstrap_servers, "home", revisions)
    # Readers skip a revision that they have seen, so only the order matters.
    assert list(dict.fromkeys(texts(kafka.read("pages")))) == revisions


@both(ignored_delivery_errors)
@pytest.mark.kafka(topics={"events": 1})
def test_ignored_delivery_errors(kafka, run):
    events = numbered("event", 5)
    run(kafka.bootstrap_servers, deque(events))
    assert set(texts(kafka.read("events"))) == set(events)


@both(resend_on_timeout)
@pytest.mark.kafka(topics={"refunds": 1})
def test_resend_on_timeout(kafka, run):
    refunds = numbered("refund", 5)
    run(kafka.bootstrap_servers, refunds)
    assert texts(kafka.read("refunds")) == refunds


@both(no_acknowledgement)
@pytest.mark.anyio
@pytest.mark.kafka(topics={"audit": 1})
async def test_no_acknowledgement(kafka, run):
    entries = numbered("entry", 5)
    await run(kafka.bootstrap_servers, entries)
    assert texts(kafka.read("audit", count=len(entries), timeout_s=2)) == entries


@both(commit_before_processing)
@pytest.mark.kafka(topics={"clicks": 1})
def test_commit_before_processing(kafka, caught_up, run):
    clicks, table = numbered("click", 15), {}
    kafka.produce_many("clicks", clicks)
    run(kafka.bootstrap_servers, table, caught_up("loader", "clicks"))
    assert [each.decode() for each in table.values()] == clicks


@both(repeated_side_effect)
@pytest.mark.kafka(topics={"payments": 1})
def test_repeated_side_effect(kafka, caught_up, run):
    ledger = repeated_side_effect.Ledger()
    kafka.produce_many("payments", [{"id": number, "cents": 100} for number in range(20)])
    run(kafka.bootstrap_servers, ledger, caught_up("ledger", "payments"))
    assert ledger.balance == 2000


@both(state_past_revocation)
@pytest.mark.anyio
@pytest.mark.kafka(topics={"uploads": 1})
async def test_state_past_revocation(kafka, caught_up, run):
    names, files = numbered("file", 3), {}
    for name in names:
        kafka.produce_many("uploads", [*"abcdef", ""], keys=[name] * 7)
    await run(kafka.bootstrap_servers, files, caught_up("assembler", "uploads"))
    assert files == dict.fromkeys(names, b"abcdef")


@both(unhandled_commit_failure)
@pytest.mark.anyio
@pytest.mark.kafka(topics={"products": 2})
async def test_unhandled_commit_failure(kafka, caught_up, run):
    products, index = dict(zip(numbered("product", 20), numbered("text", 20), strict=True)), {}
    kafka.produce_many("products", products.values(), keys=list(products))
    await run(kafka.bootstrap_servers, index, caught_up("indexer", "products"))
    assert index == products


@both(short_poll_as_end)
@pytest.mark.anyio
@pytest.mark.kafka(topics={"customers": 1})
async def test_short_poll_as_end(kafka, run):
    customers = numbered("customer", 25)
    for each in customers:
        kafka.produce("customers", each)
    assert [each.decode() for each in await run(kafka.bootstrap_servers)] == customers


@both(stale_start_offsets)
@pytest.mark.kafka(topics={"votes": 1})
def test_stale_start_offsets(kafka, caught_up, run):
    votes, database = [b"yes", b"no", b"yes"] * 4, stale_start_offsets.Database()
    kafka.produce_many("votes", votes)
    run(kafka.bootstrap_servers, database, caught_up("counter", "votes"))
    assert database.votes == Counter(votes)


@both(offsets_outside_transaction)
@pytest.mark.kafka(topics={"orders": 1, "invoices": 1})
def test_offsets_outside_transaction(kafka, caught_up, run):
    kafka.produce_many("orders", numbered("order", 4))
    run(kafka.bootstrap_servers, caught_up("billing", "orders"))
    assert texts(kafka.read("invoices", count=4)) == numbered("invoice for order", 4)


@both(read_uncommitted)
@pytest.mark.kafka(topics={"orders": 1, "invoices": 1})
def test_read_uncommitted(kafka, caught_up, run):
    kafka.produce_many("orders", numbered("order", 4))
    offsets_outside_transaction.fixed(kafka.bootstrap_servers, caught_up("billing", "orders"))
    kafka.read("invoices", count=4)  # A commit's markers are written after its reply.
    invoices = run(kafka.bootstrap_servers)
    assert [each.decode() for each in invoices] == numbered("invoice for order", 4)
