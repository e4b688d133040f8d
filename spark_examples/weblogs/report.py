"""The windows as a table of paths, and as a chart of traffic and errors."""

import json
import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from itertools import accumulate
from pathlib import Path

from matplotlib import dates, ticker
from matplotlib.figure import Figure
from rich import box, filesize
from rich.table import Table
from rich.text import Text

from spark_examples.weblogs.results import Window, printable

_MAX_STEPS = 400


def table(windows: Sequence[Window], top: int) -> Table:
    by_path = defaultdict(list)
    for window in windows:
        by_path[_label(window)].append(window)
    busiest = sorted(by_path, key=lambda path: (-sum(w.requests for w in by_path[path]), path))
    first, last = min(w.start for w in windows), max(w.start for w in windows)
    end = last + timedelta(seconds=windows[0].seconds)
    shown = Table(
        title=f"{first:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M} UTC",
        caption=_caption(windows),
        box=box.SIMPLE_HEAD,
        collapse_padding=True,
    )
    shown.add_column("path", overflow="fold")
    for heading in ("requests", "4xx", "5xx", "sent", "p50 ms", "p99 ms"):
        shown.add_column(heading, justify="right", no_wrap=True)
    for path in busiest[:top]:
        # As Text, so that rich's markup does not act.
        shown.add_row(Text(printable(path)), *_totals(by_path[path]), *_latencies(by_path[path]))
    shown.add_row(f"all {len(busiest):,}", *_totals(windows), style="bold")
    return shown


def _label(window: Window) -> str:
    return window.path if window.host is None else f"{window.host} {window.path}"


def _caption(windows: Sequence[Window]) -> str:
    if any(map(_lacks_latencies, windows)):
        return "Some windows are from an earlier version: run `recount` for their paths' latencies."
    return f"Latencies are of all requests in a path's {windows[0].seconds} s windows, within 1%."


def _lacks_latencies(window: Window) -> bool:
    """Percentiles alone cannot be merged."""
    return window.latencies is None and window.p50_ms is not None


def _totals(windows: Sequence[Window]) -> list[str]:
    requests = sum(window.requests for window in windows)
    return [
        f"{requests:,}",
        f"{sum(window.client_errors for window in windows) / requests:.1%}",
        f"{sum(window.errors for window in windows) / requests:.1%}",
        filesize.decimal(sum(window.bytes or 0 for window in windows)),
    ]


def _latencies(windows: Sequence[Window]) -> list[str]:
    counts = Counter[str]()
    for window in windows:
        counts.update(json.loads(window.latencies or "{}"))
    if not counts or any(map(_lacks_latencies, windows)):
        return ["-", "-"]
    latencies = sorted(counts, key=float)
    ranks = list(accumulate(counts[each] for each in latencies))
    places = (bisect_left(ranks, ranks[-1] * percent / 100) for percent in (50, 99))
    return [f"{float(latencies[place]):,.0f}" for place in places]


def chart(windows: Sequence[Window]) -> Figure:
    length = timedelta(seconds=windows[0].seconds)
    first, last = min(w.start for w in windows), max(w.start for w in windows)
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
    rates = [total / span for total, span in zip(requests, minutes, strict=True)]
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


def save_chart(windows: Sequence[Window], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    chart(windows).savefig(path, dpi=120)
