"""Runs the same loads on wirebroker and on Apache Kafka, in alternating rounds."""

import argparse
import re
import resource
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from benchmarks import plan, report, subjects
from benchmarks.plan import Load
from benchmarks.report import Result
from benchmarks.subjects import KAFKA, WIREBROKER, Figures, Subject
from benchmarks.usage import age_seconds, resident_mb
from benchmarks.wire import Wire
from wirebroker.protocol.messages import metadata

_RIVALS = (WIREBROKER, KAFKA)
_SLOW_ROUNDS = 3
# So that the JVM has compiled what it runs. The first load has the most for it to compile.
_FIRST_WARMING_S, _WARMING_S = 25, 3
# How to start a subject, its loads, and how many followers the floor has.
_SETUPS: Sequence[
    tuple[Callable[[str, Path], AbstractContextManager[Subject]], Sequence[Load], int]
] = (
    (subjects.alone, plan.ON_ONE_BROKER, 0),
    (subjects.guarded, plan.GUARDED, 0),
    (subjects.three, plan.ON_THREE_BROKERS, 2),
    (subjects.guarded_three, plan.GUARDED_THREE, 2),
)


def _in_turn(
    everyone: Sequence[Subject], load: Load, rounds: int, *, is_first: bool
) -> Iterator[Result]:
    for subject in everyone:
        warming_s = _FIRST_WARMING_S if is_first else _WARMING_S
        deadline = time.monotonic() + (warming_s if subject.name == KAFKA else 0)
        load.run(subject, 1)
        while time.monotonic() < deadline:
            load.run(subject, 1)
    figures: dict[str, list[Figures]] = {subject.name: [] for subject in everyone}
    for number in range(min(rounds, _SLOW_ROUNDS) if load.is_slow else rounds):
        for subject in everyone[:: -1 if number % 2 else 1]:
            for each in everyone:
                each.settle()
            figures[subject.name].append(load.run(subject, 1))
    for row in load.rows:
        yield Result(row, {name: [f[row.figure] for f in all_] for name, all_ in figures.items()})


def _starts(directory: Path, rounds: int) -> Iterator[Result]:
    """Each on a new data directory. Formatting Kafka's is not counted."""
    times: dict[str, list[float]] = {name: [] for name in _RIVALS}
    sizes: dict[str, list[float]] = {name: [] for name in _RIVALS}
    for number in range(min(rounds, _SLOW_ROUNDS)):
        for name in _RIVALS:
            with subjects.broker_named(name, directory / f"start-{name}-{number}") as broker:
                with Wire(broker.host, broker.port) as wire:
                    wire.call(metadata.Request(), 12)
                times[name].append(age_seconds(broker.pid))
                time.sleep(2)
                sizes[name].append(resident_mb(broker.pid))
    yield from (Result(plan.START, times), Result(plan.IDLE_MEMORY, sizes))


def _compare(directory: Path, rounds: int, only: str) -> Iterator[Result]:
    if re.search(only, "start"):
        yield from _starts(directory, rounds)
    for start, planned, followers in _SETUPS:
        kind = start.__name__
        prefix = "" if start is subjects.alone else f"{kind} "
        if loads := [load for load in planned if re.search(only, prefix + load.name)]:
            with ExitStack() as running:
                place = directory / kind
                rivals = [running.enter_context(start(n, place / f"{n}-{kind}")) for n in _RIVALS]
                floor = running.enter_context(subjects.floor(place / subjects.FLOOR, followers))
                for load in loads:
                    everyone = [*rivals, floor] if load.has_floor else rivals
                    yield from _in_turn(everyone, load, rounds, is_first=load is loads[0])
                if start is subjects.alone:
                    yield Result(plan.USED_MEMORY, {s.name: [resident_mb(*s.pids)] for s in rivals})


def allow_many_sockets() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument(
        "--only",
        default="",
        metavar="PATTERN",
        help="of the loads' names, some of which start with 'guarded', 'three' or 'guarded_three'",
    )
    parser.add_argument("--out", type=Path, default=Path("build/benchmark"), metavar="DIR")
    options = parser.parse_args()
    allow_many_sockets()
    results = []
    print(report.HEADING, flush=True)
    with tempfile.TemporaryDirectory() as directory:
        for result in _compare(Path(directory), options.rounds, options.only):
            results.append(result)
            print(report.line(result), flush=True)
    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "comparison.md").write_text(report.table(results))
    (options.out / "comparison.svg").write_text(report.chart(results))
    print(f"The table and a chart are in {options.out}.")


if __name__ == "__main__":
    main()
