"""What can go wrong between a broker and ZooKeeper, one fault at a time."""

import threading

import pytest
import trio

from compat_tests.harness.waiting import settled
from tests.controller.backends.zookeeper.stage import (
    LONG_MS,
    SHORT_MS,
    backend_at,
    content,
    document,
    elected,
    joined,
    member,
    new_topic,
    peek,
    until,
)
from wirebroker.controller.backends.backend import (
    ControllerFenced,
    RegistrationRefused,
    SessionState,
)
from wirebroker.metadata.image import ProducerIdsAllocated
from wirebroker.protocol.errors import ApiError, ErrorCode

pytestmark = [pytest.mark.slow, pytest.mark.trio]


async def test_after_a_session_expiry_a_broker_registers_with_a_new_epoch(
    proxy, proxied, direct, tree
):
    async with backend_at(proxied, SHORT_MS) as backend, joined(direct, 2) as other:
        async with backend.register(member(1)) as first:
            term = await elected(first)
            proxy.cut()
            await until(lambda: first.state is SessionState.SUSPENDED)
            with pytest.raises(ControllerFenced):
                await term.commit(*new_topic("late"))
            await until(lambda: (list(other.live_brokers), other.controller_id) == ([2], None))
            await elected(other)
            assert (list(first.live_brokers), first.controller_id) == (
                [1, 2],
                1,
            )  # As it last knew.

            proxy.heal()
            await until(lambda: first.state is SessionState.EXPIRED)

        async with backend.register(member(1)) as second:
            assert first.epoch < second.epoch == tree.exists("/brokers/ids/1").czxid
            assert (list(second.live_brokers), second.controller_id) == ([1, 2], 2)
            await until(lambda: 1 in other.live_brokers)
            assert other.live_brokers[1].node.epoch == second.epoch


async def test_an_old_controller_writes_nothing_once_another_is_elected(direct, tree):
    async with joined(direct, 1) as first, joined(direct, 2) as second:
        old = await elected(first)
        assert await second.try_become_controller() is None
        tree.delete("/controller")
        new = await elected(second)

        with pytest.raises(ControllerFenced, match="Another broker"):
            await old.commit(*new_topic("old"))
        with pytest.raises(ControllerFenced):
            await old.store.load()
        await new.commit(*new_topic("new"))

        assert tree.get_children("/brokers/topics") == ["new"]
        assert (old.image.version, new.image.version) == (1 << 32, (2 << 32) + 1)


async def test_of_brokers_that_campaign_at_once_one_wins(direct, tree):
    stores = []

    async def campaign(session):
        stores.append(await session.try_become_controller())

    async with (
        joined(direct, 1) as one,
        joined(direct, 2) as two,
        joined(direct, 3) as three,
        trio.open_nursery() as rivals,
    ):
        for session in (one, two, three):
            rivals.start_soon(campaign, session)

    assert (stores.count(None), document(tree, "/controller_epoch")) == (2, 1)


async def test_a_lost_reply_to_a_registration_is_no_duplicate_id(proxy, proxied, tree):
    async with backend_at(proxied) as backend:
        attempts = proxy.attempts
        proxy.lose_reply_to_multi()
        async with backend.register(member(1)) as session:
            assert proxy.attempts == attempts + 2
            assert session.epoch == tree.exists("/brokers/ids/1").czxid


async def test_a_lost_reply_to_the_founding_leaves_one_cluster(proxy, proxied, tree):
    proxy.lose_reply_to_multi()
    async with backend_at(proxied) as backend:
        assert proxy.attempts >= 2
        assert backend.cluster_id == document(tree, "/cluster/id")["id"]


async def test_after_a_lost_reply_to_an_election_the_winner_is_controller(proxy, proxied, tree):
    async with joined(proxied, 1) as session:
        proxy.lose_reply_to_multi()
        assert await session.try_become_controller() is None
        await until(lambda: session.controller_id == 1)

        await (await elected(session)).commit(*new_topic("orders"))

        assert document(tree, "/controller_epoch") == 2


async def test_after_a_lost_reply_to_a_commit_the_controller_reads_what_was_kept(proxy, proxied):
    async with joined(proxied, 1) as session:
        term = await elected(session)
        proxy.lose_reply_to_multi()
        with pytest.raises(ControllerFenced):
            await term.commit(ProducerIdsAllocated(1000))

        again = await elected(session)

        assert again.image.next_producer_id == 1000
        assert again.image.version > term.image.version + 1


async def test_a_quick_restart_waits_for_the_dead_session_to_end(proxy, proxied, direct, tree):
    async with joined(proxied, 1, SHORT_MS) as dead, backend_at(direct, 4 * SHORT_MS) as backend:
        proxy.cut()
        async with backend.register(member(1)) as restarted:
            assert dead.epoch < restarted.epoch == tree.exists("/brokers/ids/1").czxid


async def test_a_live_brokers_node_is_neither_adopted_nor_deleted(direct, tree):
    async with joined(direct, 1) as first:
        with pytest.raises(
            RegistrationRefused, match=r"broker 1 is registered .* by another process"
        ):
            async with joined(direct, 1, 700):
                pass

        assert tree.exists("/brokers/ids/1").czxid == first.epoch


async def test_a_failed_multi_is_noticed_though_kazoo_raises_nothing(direct, tree):
    async with joined(direct, 1) as session:
        term = await elected(session)
        tree.create("/config/topics/orders")

        with pytest.raises(ControllerFenced, match="read again"):
            await term.commit(ProducerIdsAllocated(1000), *new_topic("orders"))

        again = await elected(session)
        assert content(again.image) == content(term.image)
        await again.commit(*new_topic("orders"))


async def test_lost_watches_are_set_again_and_what_was_missed_is_read(proxy, proxied, direct):
    async with joined(proxied, 1) as session:
        proxy.cut()
        await until(lambda: session.state is SessionState.SUSPENDED)
        async with joined(direct, 2) as other:
            await elected(other)
            proxy.heal()
            await until(lambda: (list(session.live_brokers), session.controller_id) == ([1, 2], 2))

        await until(lambda: (list(session.live_brokers), session.controller_id) == ([1], None))


async def test_a_silent_link_is_noticed_though_requests_keep_flowing(proxy, proxied):
    async with joined(proxied, 1, SHORT_MS) as session:
        term = await elected(session)
        proxy.stall()

        async with trio.open_nursery() as traffic:

            async def ask_and_ask():
                while True:
                    traffic.start_soon(session.try_become_controller)
                    await trio.sleep(0.05)

            traffic.start_soon(ask_and_ask)
            with trio.fail_after(LONG_MS / 2000), pytest.raises(ControllerFenced):
                await term.commit(*new_topic("orders"))
            # kazoo fails the requests in flight just before it reports its new state.
            await until(lambda: session.state is SessionState.SUSPENDED)
            traffic.cancel_scope.cancel()


async def test_after_a_long_outage_the_same_session_goes_on(proxy, proxied):
    async with joined(proxied, 1) as session:
        attempts = proxy.attempts
        proxy.cut()
        # With pauses that kept doubling, so many would take many minutes.
        await until(lambda: proxy.attempts > attempts + 16)
        proxy.heal()

        await until(lambda: session.state is SessionState.CONNECTED)
        await (await elected(session)).commit(*new_topic("orders"))


async def test_no_thread_of_kazoos_is_blocked_by_a_busy_broker(proxy, proxied, direct, tree):
    threads = set()
    async with joined(proxied, 1, SHORT_MS) as session:
        session.changed.connect(lambda: threads.add(threading.current_thread()))
        attempts = proxy.attempts

        # Nothing is awaited, so the event loop stands still while listeners and watches fire.
        tree.create("/controller", b'{"brokerid": 2}', ephemeral=True)
        proxy.cut()
        settled(lambda: proxy.attempts > attempts + 1)
        proxy.heal()

        await until(lambda: session.controller_id == 2)

    assert threads == {threading.current_thread()}


async def test_a_big_write_is_split_below_zookeepers_limit(proxy, proxied, direct):
    async with joined(proxied, 1) as session:
        term = await elected(session)

        await term.commit(*new_topic("wide", 3000))

        assert 400_000 < proxy.largest_request < 2**20
        assert content(await peek(direct)) == content(term.image)


async def test_each_part_of_a_big_write_is_fenced(proxy, proxied, direct, tree):
    async with joined(proxied, 1) as session:
        term = await elected(session)
        async with trio.open_nursery() as tasks:

            async def depose_after_the_first_part():
                # Nothing is awaited, so the second part cannot leave meanwhile.
                settled(lambda: tree.exists("/brokers/topics/wide"))
                tree.set("/controller_epoch", b"2")

            tasks.start_soon(depose_after_the_first_part)
            with pytest.raises(ControllerFenced, match="Another broker"):
                await term.commit(*new_topic("wide", 3000))

    assert 0 < len(tree.get_children("/brokers/topics/wide/partitions")) < 3000


async def test_a_node_too_big_for_zookeeper_is_refused_before_anything_is_written(direct, tree):
    async with joined(direct, 1) as session:
        term = await elected(session)
        huge = new_topic("huge", 1000, replicas=tuple(range(1_000_000_000, 1_000_000_100)))

        with pytest.raises(ApiError, match="/brokers/topics/huge would take") as refusal:
            await term.commit(*new_topic("small"), *huge)

        assert refusal.value.code == ErrorCode.POLICY_VIOLATION
        assert tree.get_children("/brokers/topics") == []
        await term.commit(*new_topic("small"))


async def test_leaving_ends_the_session_at_once_even_when_cancelled(direct, tree):
    with trio.CancelScope() as scope:
        async with joined(direct, 1) as session:
            await elected(session)
            scope.cancel()
            await trio.sleep_forever()

    assert (tree.get_children("/brokers/ids"), tree.exists("/controller")) == ([], None)


async def test_leaving_does_not_wait_for_a_zookeeper_that_is_silent(proxy, proxied, tree):
    async with joined(proxied, 1):
        proxy.stall()

    assert tree.get_children("/brokers/ids") == ["1"]


async def test_a_broker_whose_node_is_deleted_counts_as_expired(direct, tree):
    async with joined(direct, 1) as session:
        tree.delete("/brokers/ids/1")

        await until(lambda: session.state is SessionState.EXPIRED)

        assert list(session.live_brokers) == [1]


async def test_a_registration_that_is_not_ours_is_ignored(direct, tree, caplog):
    async with joined(direct, 1) as session:
        tree.create("/brokers/ids/7", b'{"version": 5, "host": "kafka", "port": 9092}')

        async with joined(direct, 2):
            await until(lambda: list(session.live_brokers) == [1, 2])

    assert "Ignoring '/brokers/ids/7'" in caplog.text
