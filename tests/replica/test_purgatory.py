import pytest
import trio
from trio.testing import wait_all_tasks_blocked

from wirebroker.host.signal import NEVER, Condition, Signal
from wirebroker.replica.purgatory import Purgatory

pytestmark = pytest.mark.trio


@pytest.fixture
async def purgatory(nursery):
    running = Purgatory()
    nursery.start_soon(running.run)
    await wait_all_tasks_blocked()
    return running


@pytest.mark.parametrize("timeouts_ms", [[1, 2, 63], [30_000, 500, 100], [2**31 - 1, 7, 500, 500]])
async def test_a_timeout_is_never_early_and_at_most_a_32nd_or_a_millisecond_late(
    purgatory, autojump_clock, timeouts_ms
):
    await trio.sleep(0.0123)
    began, waited = trio.current_time(), []
    for timeout_ms in timeouts_ms:
        purgatory.watch(NEVER, timeout_ms, lambda: waited.append(trio.current_time() - began))
    await trio.sleep(2**22)
    for timeout_ms, waited_s in zip(sorted(timeouts_ms), waited, strict=True):
        assert 0 <= waited_s * 1000 - timeout_ms <= max(timeout_ms / 32, 1)


async def test_an_operation_completes_once_and_not_in_the_middle_of_a_change(
    purgatory, autojump_clock
):
    changed, state, completed = Signal(), [], []
    purgatory.watch(Condition(lambda: len(state) >= 2, [changed]), 500, lambda: completed.append(1))
    for expected in ([], [1], [1]):
        with purgatory.deferring_wakeups:
            state.append("change")
            before = list(completed)
            changed.fire()
            assert completed == before
        purgatory.complete_ready()
        assert completed == expected
    await trio.sleep(1)
    assert completed == [1]


async def test_the_task_completes_what_a_handler_leaves_and_what_no_handler_changed(
    purgatory, autojump_clock
):
    changed, completed = Signal(), []
    for number in range(100):
        condition = Condition(lambda: True, [changed])
        purgatory.watch(condition, 10**6, lambda number=number: completed.append(number))
    with purgatory.deferring_wakeups:
        changed.fire()
    purgatory.complete_ready()
    assert 0 < len(completed) < 100  # The producer's acknowledgement does not wait for them all.
    await trio.sleep(0.001)
    assert completed == list(range(100))

    purgatory.watch(Condition(lambda: True, [changed]), 10**6, completed.clear)
    changed.fire()
    await trio.sleep(0.001)
    assert completed == []


async def test_a_removed_operation_never_completes(purgatory, autojump_clock):
    changed, completed = Signal(), []
    operation = purgatory.watch(Condition(lambda: True, [changed]), 5, lambda: completed.append(1))
    changed.fire()
    purgatory.remove(operation)
    changed.fire()
    await trio.sleep(1)
    assert completed == []
