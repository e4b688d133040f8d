"""Totals become rates."""

import pytest
import trio

from wirebroker.devtools.control.request_log import Traffic
from wirebroker.devtools.web.history import History


@pytest.mark.trio
async def test_a_deleted_topic_takes_nothing_from_the_rate_of_another(autojump_clock, nursery):
    traffic = Traffic()
    history = History(traffic)
    nursery.start_soon(history.keep)
    await trio.sleep(1)
    traffic.of_topic("gone", ["gone"]).bytes_in += 1000
    await trio.sleep(2)
    del traffic.by_topic["gone"]
    traffic.of_topic("kept", ["kept"]).bytes_in += 50
    await trio.sleep(4)
    assert [each.bytes_in_per_s for each in history.rates] == [500, 25, 0]
