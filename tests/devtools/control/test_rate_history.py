"""Totals become rates."""

import pytest
import trio

from wirebroker.devtools.control.rate_history import RateHistory
from wirebroker.devtools.control.request_log import RequestLog


@pytest.mark.trio
async def test_a_deleted_topic_takes_nothing_from_the_rate_of_another(autojump_clock, nursery):
    traffic = RequestLog()
    history = RateHistory(traffic)
    nursery.start_soon(history.run)
    await trio.sleep(1)
    traffic.topic_totals("gone", ["gone"]).bytes_in += 1000
    await trio.sleep(2)
    del traffic.by_topic["gone"]
    traffic.topic_totals("kept", ["kept"]).bytes_in += 50
    await trio.sleep(4)
    assert [each.bytes_in_per_s for each in history.rates] == [500, 25, 0]
