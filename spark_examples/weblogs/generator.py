"""Made-up traffic for a shop: a daily rhythm, an outage, and some late and broken lines."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import accumulate
from random import Random
from typing import NamedTuple, TextIO


class _Route(NamedTuple):
    method: str
    target: str
    weight: float
    usual_bytes: int
    usual_latency_s: float


_ROUTES = (
    _Route("GET", "/", 18, 14_000, 0.020),
    _Route("GET", "/static/app.js", 14, 210_000, 0.004),
    _Route("GET", "/static/site.css", 12, 31_000, 0.003),
    _Route("GET", "/search?q=kettle", 6, 22_000, 0.180),
    _Route("GET", "/search?q=th%C3%A9&page=2", 3, 19_000, 0.210),
    _Route("GET", "/api/cart", 9, 900, 0.035),
    _Route("POST", "/api/cart", 4, 300, 0.060),
    _Route("POST", "/api/checkout", 2, 500, 0.420),
    _Route("POST", "/login", 2, 700, 0.150),
    _Route("GET", "/wp-login.php", 0.5, 150, 0.001),
    *(_Route("GET", f"/products/{rank}", 9 / rank, 26_000, 0.045) for rank in range(1, 21)),
)
_AGENTS = (
    "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0",
    "Mozilla/5.0 (iPhone; CPU iPhone OS 18_5 like Mac OS X) Mobile/15E148",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/138.0.0.0",
    "curl/8.5.0",
    'PriceBot/2.1 ("polite")',
)
_REFERERS = ("-", "https://shop.example/", "https://search.example/?q=kettle")
_SLICE_S = 10
_OUTAGE = (0.62, 0.66)  # As shares of the whole span.
_BROKEN, _DELAYED, _VERY_LATE = 0.002, 0.02, 0.001  # As shares of the lines.
_MAX_DELAY_S = 120


@dataclass(frozen=True)
class Traffic:
    lines: int
    span: timedelta
    end: datetime
    format: str = "combined"
    seed: int = 0
    max_lateness: timedelta = timedelta(hours=3)

    def write(self, out: TextIO) -> None:
        chance = Random(self.seed)
        # The ranges that are set aside for documentation.
        clients = [f"203.0.113.{n}" for n in range(1, 255)]
        clients += [f"2001:db8::{n:x}" for n in range(1, 80)]
        weights = list(accumulate(route.weight for route in _ROUTES))
        for start_s, length_s, count, is_outage in self._slices():
            visits = zip(
                chance.choices(_ROUTES, cum_weights=weights, k=count),
                chance.choices(clients, k=count),
                chance.choices(_REFERERS, k=count),
                chance.choices(_AGENTS, k=count),
                strict=True,
            )
            out.writelines(
                self._line(chance, start_s + length_s * number / count, is_outage, *visit)
                for number, visit in enumerate(visits)
            )

    def _slices(self) -> Iterator[tuple[float, float, int, bool]]:
        span_s = self.span.total_seconds()
        count = math.ceil(span_s / _SLICE_S)
        starts = [self.end.timestamp() - span_s * (1 - n / count) for n in range(count)]
        rises = list(accumulate(1.5 - math.cos(math.tau * (s / 86400 - 0.15)) for s in starts))
        written = 0
        for number, (start_s, rise) in enumerate(zip(starts, rises, strict=True)):
            due = round(self.lines * rise / rises[-1])
            is_outage = _OUTAGE[0] <= number / count < _OUTAGE[1]
            yield start_s, span_s / count, due - written, is_outage
            written = due

    def _line(
        self,
        chance: Random,
        time_s: float,
        is_outage: bool,
        route: _Route,
        client: str,
        referer: str,
        agent: str,
    ) -> str:
        draw, outcome = chance.random(), chance.random()
        if draw < _VERY_LATE + _DELAYED:
            limit_s = self.max_lateness.total_seconds()
            most_s = limit_s if draw < _VERY_LATE else min(limit_s, _MAX_DELAY_S)
            time_s = max(time_s - most_s * chance.random(), (self.end - self.span).timestamp())
        status, size = 200, int(route.usual_bytes * (0.8 + 0.4 * outcome))
        latency_s = route.usual_latency_s * (0.5 + chance.expovariate(1.5))
        is_hit = is_outage and route.target.startswith(("/api", "/search"))
        if outcome < (0.6 if is_hit else 0.003):
            status, size, latency_s = 503 if is_hit else 500, 180, latency_s * (8 if is_hit else 1)
        elif route.target.endswith(".php"):
            status = 404
        elif outcome > 0.7 and route.target.startswith("/static"):
            status, size = 304, 0
        if self.format == "json":
            fields = {
                "time": datetime.fromtimestamp(int(time_s), UTC).isoformat(),
                "remote_addr": client,
                "request_method": route.method,
                "request_uri": route.target,
                "status": status,
                "body_bytes_sent": size,
                "http_referer": referer,
                "http_user_agent": agent,
                "request_time": round(latency_s, 3),
            }
            line = json.dumps(fields)
        else:
            request = f'"{route.method} {route.target} HTTP/1.1"'
            line = f"{client} - - [{_stamp(int(time_s))}] {request} {status} {size or '-'}"
            if self.format == "combined":
                escaped = agent.replace('"', '\\"')
                line += f' "{referer}" "{escaped}" {latency_s:.3f}'
        if draw > 1 - _BROKEN:
            line = chance.choice(("", line[: chance.randrange(1, 45)], "upstream timed out"))
        return line + "\n"


@lru_cache(maxsize=256)
def _stamp(time_s: int) -> str:
    return datetime.fromtimestamp(time_s, UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
