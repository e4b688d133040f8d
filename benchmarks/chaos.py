"""How soon chaos finds each bug of examples/gallery, beside faults drawn uniformly at random.

With --twins, it runs each fixed twin under 200 schedules instead.
"""

import argparse
import math
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path
from random import Random
from statistics import median_high
from typing import NamedTuple

import pytest

from wirebroker.devtools.control.chaos.catalogue import KINDS
from wirebroker.devtools.control.chaos.planner import Schedule, plan
from wirebroker.devtools.control.chaos.search import Trial
from wirebroker.testing.chaos import run_trial
from wirebroker.testing.plugin import CHAOS_NOTE

_GALLERY = str(Path(__file__).parents[1] / "examples" / "gallery")
_TWIN_SCHEDULES = 200
_TRIGGERS = 10  # A random fault meets one of its API's first ten requests.


class _Cost(NamedTuple):
    schedules: float  # Infinite if none failed.
    seconds: float


def _guided(schedule: Schedule) -> Trial:
    return Trial(schedule.faults, schedule.needs_brokers)


def _random(random: Random, schedule: Schedule) -> Trial:
    """It takes only the number of faults from the guided schedule."""
    kinds = random.choices(KINDS, k=len(schedule.faults))
    faults = [replace(random.choice(k.faults), after=random.randrange(_TRIGGERS)) for k in kinds]
    # On one broker a lost reply can hang librdkafka: see chaos/client_bugs.py.
    return Trial(faults, any(k.needs_brokers for k in kinds) or any(f.drop for f in faults))


def _first_failure(item: pytest.Item, choose: Callable[[Schedule], Trial], most: int) -> _Cost:
    began_s = time.perf_counter()
    calm = run_trial(item, Trial((), False))
    if calm.has_failed:
        pytest.exit(f"{item.name} fails with no fault")
    for seed in range(1, most + 1):
        schedule = plan(calm.run.traffic, seed, has_brokers=True)
        if schedule and run_trial(item, choose(schedule)).has_failed:
            return _Cost(seed, time.perf_counter() - began_s)
    return _Cost(math.inf, time.perf_counter() - began_s)


class _Comparison:
    """A pytest plugin that searches each collected test, and prints a row for it."""

    def __init__(self, rounds: int, most: int) -> None:
        self._rounds = rounds
        self._most = most
        self._print = partial(print, file=sys.stdout, flush=True)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        if not session.items:
            pytest.exit("no application has that name")
        self._print("| bug | chaos: schedules | seconds | random: schedules | seconds |")
        self._print("|---|---|---|---|---|")
        for item in session.items:
            guided, drawn = [], []
            for number in range(self._rounds):
                random = Random(f"{item.name} {number}")
                guided.append(_first_failure(item, _guided, self._most))
                drawn.append(_first_failure(item, partial(_random, random), self._most))
            name = item.name.removeprefix("test_").removesuffix("[buggy]")
            self._print(f"| `{name}` | {self._cells(guided)} | {self._cells(drawn)} |")
            session._setupstate.teardown_exact(None)
        return True

    def _cells(self, costs: list[_Cost]) -> str:
        counts = sorted(each.schedules for each in costs)
        least, middle, most = (
            f">{self._most}" if each == math.inf else f"{each:.0f}"
            for each in (counts[0], median_high(counts), counts[-1])
        )
        spread = "" if least == most else f" ({least} to {most})"
        seconds = median_high(each.seconds for each in costs)
        return f"{middle}{spread} | {'>' * middle.startswith('>')}{seconds:.1f}"


class _UnconfirmedFailures:
    """A pytest plugin. Chaos only notes a failure that it cannot repeat; here it counts."""

    def __init__(self) -> None:
        self.has_any = False

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        notes = (str(text) for name, text in report.user_properties if name == CHAOS_NOTE)
        self.has_any |= any("failed once" in each or "It fails" in each for each in notes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--twins", action="store_true", help="run the fixed twins")
    parser.add_argument("--rounds", type=int, default=5, help="searches for each bug (default: 5)")
    parser.add_argument("--most", type=int, default=40, help="schedules a search (default: 40)")
    parser.add_argument("--only", default="test", metavar="NAME", help="one application")
    options = parser.parse_args()
    if min(options.rounds, options.most) < 1:
        parser.error("--rounds and --most are at least 1")
    chosen = [_GALLERY, "-q", "-k", f"{'fixed' if options.twins else 'buggy'} and {options.only}"]
    if options.twins:
        unconfirmed = _UnconfirmedFailures()
        status = pytest.main([*chosen, f"--kafka-chaos={_TWIN_SCHEDULES}", "-n3"], [unconfirmed])
        raise SystemExit(status or unconfirmed.has_any)
    comparison = _Comparison(options.rounds, options.most)
    with redirect_stdout(StringIO()) as output:
        status = pytest.main([*chosen, "--tb=no"], [comparison])
    if status:
        raise SystemExit(output.getvalue())


if __name__ == "__main__":
    main()
