"""The comparison as a Markdown table, and as a chart."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from statistics import median
from typing import NamedTuple

from benchmarks.plan import Row
from benchmarks.subjects import FLOOR, KAFKA, WIREBROKER

HEADING = "| load | wirebroker | Kafka | floor | ratio (least-most) | aim |\n" + "|---" * 6 + "|"
_LINE, _LABELS, _DECADE = 22, 330, 110  # In pixels.
_LEAST, _MOST = 0.1, 100


class Result(NamedTuple):
    row: Row
    rounds: Mapping[str, Sequence[float]]  # By subject.

    @property
    def ratios(self) -> list[float]:
        pairs = zip(self.rounds[WIREBROKER], self.rounds[KAFKA], strict=True)
        return [ours / kafkas for ours, kafkas in pairs]

    @property
    def is_missed(self) -> bool:
        aim, ratio = self.row.aim, median(self.ratios)
        return aim is not None and (ratio < aim if self.row.unit.is_gain else ratio > aim)

    def shown(self, subject: str) -> str:
        if subject not in self.rounds:
            return ""
        unit = self.row.unit
        return f"{_rounded(median(self.rounds[subject]) * unit.per_base)} {unit.symbol}"


def _rounded(value: float, digits: int = 3) -> str:
    return f"{float(f'{value:.{digits}g}'):,g}"


def table(results: Sequence[Result]) -> str:
    return "\n".join([HEADING, *map(line, results)]) + "\n"


def line(result: Result) -> str:
    row, ratios = result.row, result.ratios
    low, middle, high = (_rounded(pick(ratios), 2) for pick in (min, median, max))
    aim = "" if row.aim is None else f"{'≥' if row.unit.is_gain else '≤'} {row.aim:g}"
    cells = [row.title, *map(result.shown, (WIREBROKER, KAFKA, FLOOR))]
    cells += f"{middle} ({low}-{high})", aim + " **missed**" * result.is_missed
    return f"| {' | '.join(cells)} |"


def chart(results: Sequence[Result]) -> str:
    """How many times better than Kafka, on a log scale, with the spread of the rounds."""
    width, bottom = _x(_MOST) + 30, (len(results) + 2) * _LINE
    parts = [f'<rect width="{width}" height="{bottom + _LINE}" fill="#fff"/>']
    parts.append(_text(_x(1), _LINE, "Times better than Apache Kafka 4.4", "middle"))
    for tick in (0.1, 0.5, 1, 2, 5, 10, 100):
        colour = "#333" if tick == 1 else "#ddd"
        parts.append(f'<path d="M{_x(tick)} {1.5 * _LINE}V{bottom}" stroke="{colour}"/>')
        parts.append(_text(_x(tick), bottom + 14, f"{tick:g}", "middle"))
    for number, result in enumerate(results, 2):
        gains = [each if result.row.unit.is_gain else 1 / each for each in result.ratios]
        y, gain = number * _LINE + _LINE // 2, median(gains)
        colour = "#2a7ab0" if gain >= 1 else "#d1603d"
        parts += (
            _text(_LABELS - 8, y + 4, result.row.title, "end"),
            f'<path d="M{_x(1)} {y}H{_x(gain)}" stroke="{colour}" stroke-width="13"/>',
            f'<path d="M{_x(min(gains))} {y}H{_x(max(gains))}" stroke="#111"/>',
            _text(_x(max(*gains, 1)) + 6, y + 4, _rounded(gain, 2), "start"),
        )
    size = f'width="{width}" height="{bottom + _LINE}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])


def _x(gain: float) -> int:
    return _LABELS + round(_DECADE * math.log10(min(max(gain, _LEAST), _MOST) / _LEAST))


def _text(x: int, y: int, text: str, anchor: str) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(text)}</text>'
