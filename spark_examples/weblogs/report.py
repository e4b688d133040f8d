"""The windows as a table of paths, and as a chart of traffic and errors."""

import json
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import accumulate
from pathlib import Path

from matplotlib import dates, ticker
from matplotlib.figure import Figure
from rich import box, filesize
from rich.table import Table
from rich.text import Text

from spark_examples.weblogs.results import Window, printable
from spark_examples.weblogs.scratch import largest_sums

_MAX_STEPS = 400


@dataclass
class _Totals:
    requests: int = 0
    client_errors: int = 0
    errors: int = 0
    bytes: int = 0
    lacks_latencies: bool = False
    latencies: Counter[int] = field(default_factory=Counter)

    def add(self, window: Window) -> None:
        self.requests += window.requests
        self.client_errors += window.client_errors
        self.errors += window.errors
        self.bytes += window.bytes or 0
        # Percentiles alone cannot be merged.
        self.lacks_latencies |= window.latencies is None and window.p50_ms is not None

    def add_latencies(self, window: Window) -> None:
        """In whole milliseconds, as they are shown. Finer ones would seldom share a count."""
        for ms, count in json.loads(window.latencies or "{}").items():
            self.latencies[round(float(ms))] += count

    def cells(self) -> list[str]:
        shares = (f"{count / self.requests:.1%}" for count in (self.client_errors, self.errors))
        return [f"{self.requests:,}", *shares, filesize.decimal(self.bytes)]

    def percentiles(self) -> list[str]:
        if not self.latencies or self.lacks_latencies:
            return ["-", "-"]
        latencies = sorted(self.latencies)
        ranks = list(accumulate(self.latencies[each] for each in latencies))
        places = (bisect_left(ranks, ranks[-1] * percent / 100) for percent in (50, 99))
        return [f"{latencies[place]:,}" for place in places]


class _Span:
    """The first and last starts of the windows, and their length."""

    def __init__(self, window: Window) -> None:
        self.first = self.last = window.start
        self.length = timedelta(seconds=window.seconds)

    def add(self, window: Window) -> None:
        self.first, self.last = min(self.first, window.start), max(self.last, window.start)


def table(windows: Iterable[Window], top: int) -> Table:
    """`windows` is iterated more than once, and none is kept."""
    busiest, path_count = largest_sums(((_label(w), w.requests) for w in windows), top)
    by_path = {path: _Totals() for path in busiest}
    overall, span = _Totals(), _Span(next(iter(windows)))
    for window in windows:
        overall.add(window)
        span.add(window)
        if totals := by_path.get(_label(window)):
            totals.add(window)
            totals.add_latencies(window)
    shown = Table(
        title=f"{span.first:%Y-%m-%d %H:%M} to {span.last + span.length:%Y-%m-%d %H:%M} UTC",
        caption=_caption(overall, int(span.length.total_seconds())),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    shown.add_column("path", overflow="fold")
    for heading in ("requests", "4xx", "5xx", "sent", "p50 ms", "p99 ms"):
        shown.add_column(heading, justify="right", no_wrap=True)
    for path, totals in by_path.items():
        # As Text, so that rich's markup does not act.
        shown.add_row(Text(printable(path)), *totals.cells(), *totals.percentiles())
    shown.add_row(f"all {path_count:,}", *overall.cells(), style="bold")
    return shown


def _label(window: Window) -> str:
    return window.path if window.host is None else f"{window.host} {window.path}"


def _caption(overall: _Totals, seconds: int) -> str:
    if overall.lacks_latencies:
        return "Some windows are from an earlier version: run `recount` for their paths' latencies."
    return f"Latencies are of all requests in a path's {seconds} s windows, within 1%."


def chart(windows: Iterable[Window]) -> Figure:
    """`windows` is iterated more than once, and none is kept."""
    span = _Span(next(iter(windows)))
    for window in windows:
        span.add(window)
    first, last, length = span.first, span.last, span.length
    step = length * math.ceil(((last - first) // length + 1) / _MAX_STEPS)
    count = (last - first) // step + 1
    requests, client_errors, errors = ([0] * count for _ in range(3))
    for window in windows:
        index = (window.start - first) // step
        requests[index] += window.requests
        client_errors[index] += window.client_errors
        errors[index] += window.errors
    edges = [first + step * index for index in range(count)] + [last + length]
    minutes = [(edges[n + 1] - edges[n]) / timedelta(minutes=1) for n in range(count)]
    times = dates.date2num(edges)  # type: ignore[no-untyped-call]

    figure = Figure(figsize=(10, 5.5), layout="constrained")
    traffic, failures = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    rates = [total / taken for total, taken in zip(requests, minutes, strict=True)]
    traffic.stairs(rates, times, fill=True, color="#2a7ab0")
    traffic.set(title="Traffic and errors", ylabel="requests a minute")
    for label, colour, counts in (("4xx", "#999999", client_errors), ("5xx", "#d1603d", errors)):
        shares = [
            n / total if total else math.nan for n, total in zip(counts, requests, strict=True)
        ]
        failures.stairs(shares, times, baseline=None, label=label, color=colour, linewidth=1.3)
    failures.set(ylabel="share of requests", xlabel="UTC", ylim=(0, None))
    failures.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    failures.legend(frameon=False)
    locator = dates.AutoDateLocator()  # type: ignore[no-untyped-call]
    failures.xaxis.set_major_locator(locator)
    failures.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    for axes in (traffic, failures):
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0)
    return figure


def save_chart(windows: Iterable[Window], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    chart(windows).savefig(path, dpi=120)
