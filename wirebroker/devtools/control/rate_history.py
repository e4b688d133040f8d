"""Request and byte rates of the last minutes, so that a chart is full as soon as it is opened."""

import time
from collections import Counter, deque
from typing import NamedTuple

import trio

from wirebroker.devtools.control.request_log import RequestLog

_INTERVAL_S = 2
_KEPT_SAMPLES = 150


class Rates(NamedTuple):
    time_ms: int
    requests_per_s: float
    errors_per_s: float
    bytes_in_per_s: float
    bytes_out_per_s: float


class RateHistory:
    def __init__(self, request_log: RequestLog) -> None:
        self.rates: deque[Rates] = deque(maxlen=_KEPT_SAMPLES)
        self._request_log = request_log

    async def run(self) -> None:
        then, before = trio.current_time(), self._totals()
        while True:
            await trio.sleep(_INTERVAL_S)
            now, after = trio.current_time(), self._totals()
            # By name, since a deleted topic takes its totals with it.
            growth = ((new - old).total() for new, old in zip(after, before, strict=True))
            rates = (round(each / (now - then), 2) for each in growth)
            self.rates.append(Rates(time.time_ns() // 1_000_000, *rates))
            then, before = now, after

    def _totals(self) -> list[Counter[str]]:
        apis, topics = self._request_log.by_api.items(), self._request_log.by_topic.items()
        return [
            Counter({name: each.requests for name, each in apis}),
            Counter({name: each.errors.total() for name, each in apis}),
            Counter({name: each.bytes_in for name, each in topics}),
            Counter({name: each.bytes_out for name, each in topics}),
        ]
