"""Runs schedules until one fails, then shrinks it and confirms it. The caller runs the test."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Generic, NamedTuple, TypeVar

from wirebroker.devtools.control.chaos.planner import Schedule
from wirebroker.devtools.control.fault_spec import FaultSpec

RunT = TypeVar("RunT")

REPEATS = 4


class Trial(NamedTuple):
    faults: Sequence[FaultSpec]
    needs_brokers: bool


class Outcome(NamedTuple, Generic[RunT]):
    has_failed: bool
    hit: Sequence[FaultSpec]  # The faults that matched a request.
    run: RunT


class Failure(NamedTuple, Generic[RunT]):
    schedule: Schedule
    number: int  # How many schedules had been tried.
    shrunk: Trial
    reproduced: int  # Of `REPEATS`.
    run: RunT  # The last that failed with `shrunk`.
    fails_calmly: bool = False


class Result(NamedTuple, Generic[RunT]):
    schedules: int
    failure: Failure[RunT] | None
    notes: list[str]
    unrepeated: list[tuple[Schedule, RunT]]  # These failed once, and never again.


Run = Callable[[Trial], Outcome[RunT]]


def search(schedules: Iterable[Schedule], run: Run[RunT]) -> Result[RunT]:
    tried, misses, notes, may_add_brokers = 0, 0, list[str](), True
    unrepeated: list[tuple[Schedule, RunT]] = []
    for schedule in schedules:
        trial = Trial(schedule.faults, schedule.needs_brokers)
        if trial.needs_brokers and not may_add_brokers:
            continue
        tried += 1
        if not (outcome := run(trial)).has_failed:
            misses += not outcome.hit
            continue
        if (control := run(trial._replace(faults=()))).has_failed:
            if not trial.needs_brokers:
                failure = Failure(schedule, tried, Trial((), False), 0, control.run, True)
                return Result(tried, failure, notes, unrepeated)
            notes.append("It fails on three brokers with no fault, so no broker was moved.")
            may_add_brokers = False
            continue
        rerun = _only_with_a_hit(run) if outcome.hit else run
        trial = trial._replace(faults=outcome.hit or trial.faults)
        shrunk, last = _shrink(trial, outcome.run, rerun)
        repeats = [each for each in (rerun(shrunk) for _ in range(REPEATS)) if each.has_failed]
        if repeats or last is not outcome.run:
            last = repeats[-1].run if repeats else last
            failure = Failure(schedule, tried, shrunk, len(repeats), last)
            return Result(tried, failure, notes, unrepeated)
        unrepeated.append((schedule, outcome.run))
    if misses:
        notes.append(f"In {misses} of them no fault met a request.")
    return Result(tried, None, notes, unrepeated)


def _only_with_a_hit(run: Run[RunT]) -> Run[RunT]:
    """A run that failed before any fault met a request says nothing about the faults."""

    def rerun(trial: Trial) -> Outcome[RunT]:
        outcome = run(trial)
        return outcome._replace(has_failed=outcome.has_failed and bool(outcome.hit))

    return rerun


def _shrink(trial: Trial, last: RunT, run: Run[RunT]) -> tuple[Trial, RunT]:
    passed: list[Sequence[FaultSpec]] = []
    while True:
        for faults in _smaller(trial.faults):
            if faults not in passed:
                smaller = trial._replace(faults=faults)
                if (outcome := run(smaller)).has_failed:
                    trial, last = smaller, outcome.run
                    break
                passed.append(faults)
        else:
            return trial, last


def _smaller(faults: Sequence[FaultSpec]) -> Iterator[list[FaultSpec]]:
    """One fault alone is the likeliest. Then one fault fewer, and then fewer hits."""
    if len(faults) > 1:
        yield from ([each] for each in faults)
        yield from ([*faults[:at], *faults[at + 1 :]] for at in range(len(faults)))
    for at, fault in enumerate(faults):
        if fault.times != 1:
            yield [*faults[:at], replace(fault, times=1), *faults[at + 1 :]]
