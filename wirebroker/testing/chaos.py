"""Runs one pytest test calmly and then under fault schedules, and reports it as one test."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from itertools import count as count_from
from itertools import islice, starmap
from threading import Timer
from typing import Any

import pytest
from _pytest.runner import runtestprotocol  # pytest has no public way to run a test again.

from wirebroker.devtools.control import operations
from wirebroker.devtools.control.chaos import planner, wording
from wirebroker.devtools.control.chaos.search import (
    REPEATS,
    Failure,
    Outcome,
    Result,
    Trial,
    search,
)
from wirebroker.devtools.control.chaos.status import ChaosEvent
from wirebroker.devtools.control.chaos.traffic import Traffic
from wirebroker.devtools.control.diagnostics.findings.finding import Finding
from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.testing.cluster import Cluster
from wirebroker.testing.errors import ClusterError
from wirebroker.testing.plugin import CHAOS_NOTE, CHAOS_RUN

_BROKERS = 3  # For the schedules that move leaders, unless the test names a count.
_HANG_S = 60


class _Run:
    """One run of the test, with its function-scoped fixtures."""

    def __init__(self, item: pytest.Item, trial: Trial) -> None:
        self.reports: list[pytest.TestReport] = []
        self.has_failed_subtest = False
        self.traffic = Traffic([], False)
        self.events: list[ChaosEvent] = []
        self.findings: list[Finding] = []
        self.hit: list[FaultSpec] = []
        self._last_call: pytest.TestReport | None = None
        self._item = item
        self._trial = trial

    @property
    def has_failed(self) -> bool:
        return self.has_failed_subtest or any(map(_is_failure, self.reports))

    @property
    def was_skipped(self) -> bool:
        return not self.has_failed and any(report.skipped for report in self.reports)

    def on_report(self, report: pytest.TestReport) -> None:
        """A subtest's report is only seen here, and comes before its test's."""
        if report.when == "call":
            self.has_failed_subtest |= self._last_call is not None and _is_failure(self._last_call)
            self._last_call = report

    @contextmanager
    def cluster(self, arguments: Mapping[str, Any]) -> Iterator[Cluster]:
        more: dict[str, Any] = {"brokers": _BROKERS} if self._trial.needs_brokers else {}
        with Cluster(**more | dict(arguments)) as cluster:
            faults = list(self._trial.faults)
            added = cluster._call(operations.chaos.start_run, faults)
            yield cluster
            with suppress(ClusterError):  # The test has stopped it, or turned findings off.
                self.events = cluster.stop_chaos().events
                ids = {event.fault for event in self.events}
                self.hit = [
                    spec for spec, each in zip(faults, added, strict=True) if each.id in ids
                ]
                self.traffic = cluster._call(operations.chaos.calm_traffic)
                self.findings = cluster.findings()

    def execute(self, nextitem: Any) -> None:
        self.reports = runtestprotocol(self._item, log=False, nextitem=nextitem)


def run_under_chaos(
    item: pytest.Item,
    nextitem: pytest.Item | None,
    seed: int | None,
    count: int,
    keywords: Mapping[str, Any],
) -> None:
    if not hasattr(pytest, "CallInfo"):
        raise pytest.UsageError("Kafka chaos needs pytest 7 or later.")
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    if cancel_timer := getattr(item.ihook, "pytest_timeout_cancel_timer", None):
        cancel_timer(item=item)  # Each run gets its own.
    calm = run_trial(item, Trial((), False)).run
    reports = calm.reports
    if not (calm.has_failed or calm.was_skipped):
        reports, summary = _search(item, calm, seed, count, keywords)
        for report in reports:
            report.user_properties.append((CHAOS_NOTE, summary))
    # Each run has kept the wider fixtures. Now those go that the next test does not share.
    state = item.session._setupstate
    teardown = pytest.CallInfo.from_call(lambda: state.teardown_exact(nextitem), "teardown")
    if teardown.excinfo:
        reports[-1] = pytest.TestReport.from_item_and_call(item, teardown)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _search(
    item: pytest.Item, calm: _Run, seed: int | None, count: int, keywords: Mapping[str, Any]
) -> tuple[list[pytest.TestReport], str]:
    """The reports that stand for the test, and a line for the summary."""
    if keywords.get("data_dir"):
        return calm.reports, "ran calmly only: data_dir would carry records from run to run."
    schedules = _schedules(item, calm.traffic, seed, keywords.get("brokers", _BROKERS) > 1)
    skips = 0

    def run(trial: Trial) -> Outcome[_Run]:
        nonlocal skips
        with _naming_a_hang(item, trial, _HANG_S + 5 * sum(each.duration for each in calm.reports)):
            outcome = run_trial(item, trial)
        skips += outcome.run.was_skipped
        return outcome

    result = search(islice(schedules, count), run)
    summary = _summary(result) + (f" It skipped itself in {skips} of its runs." if skips else "")
    if not (failure := result.failure):
        return calm.reports, summary
    _remember(item, failure.schedule)
    story, reports = _story(failure, calm, keywords), failure.run.reports
    failed = next(filter(_is_failure, reports), None)
    if failed is None or failed.skipped:  # pytest shows no details of an xfail.
        return reports, f"{summary}\n{story}"
    _explain(failed, story)
    return reports, summary


@contextmanager
def _naming_a_hang(item: pytest.Item, trial: Trial, seconds: float) -> Iterator[None]:
    """A client that hangs in C cannot be interrupted, so there may never be a report."""
    calls = "".join(f"    {wording.as_call(each)}\n" for each in trial.faults)
    text = f"\n{item.nodeid} has run for {seconds:.0f} s under these faults:\n{calls}"
    with open(os.dup(2), "w") as stderr:  # Taken now, while pytest does not capture it.
        timer = Timer(seconds, lambda: print(text, file=stderr, flush=True))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _is_failure(report: pytest.TestReport) -> bool:
    """Of the test's own code, whatever an xfail marker then makes of it."""
    if report.skipped:
        return hasattr(report, "wasxfail")
    return report.failed and not str(report.longrepr).startswith("[XPASS(strict)]")


def run_trial(item: pytest.Item, trial: Trial) -> Outcome[_Run]:
    run = _Run(item, trial)
    item._report_sections.clear()
    if getattr(item, "cls", None):  # A method gets a new instance, as it does for each test.
        vars(item).pop("_instance", None)
        vars(item)["_obj"] = None
    setattr(item, CHAOS_RUN, run)
    try:
        # Through the hook, so that other plugins, such as a timeout's, wrap each run. With its
        # parent as the next item, only its function-scoped fixtures are torn down.
        item.ihook.pytest_runtest_protocol(item=item, nextitem=item.parent)
    finally:
        delattr(item, CHAOS_RUN)
    return Outcome(run.has_failed, run.hit, run)


def _schedules(
    item: pytest.Item, traffic: Traffic, first_seed: int | None, has_brokers: bool
) -> Iterator[planner.Schedule]:
    for seed in count_from(first_seed or 1):
        cache = getattr(item.config, "cache", None) if seed == first_seed else None
        if cache and (kept := cache.get(_cache_key(item, seed), None)):
            faults = [FaultSpec(**each) for each in kept["faults"]]
            yield planner.Schedule(**kept | {"seed": seed, "faults": faults})
        elif schedule := planner.plan(traffic, seed, has_brokers=has_brokers):
            yield schedule
        else:
            return


def _remember(item: pytest.Item, schedule: planner.Schedule) -> None:
    """The calm run's timing varies, and so could the plan for a seed."""
    if cache := getattr(item.config, "cache", None):
        kept = schedule._asdict() | {"faults": [each.arguments for each in schedule.faults]}
        cache.set(_cache_key(item, schedule.seed), kept)


def _cache_key(item: pytest.Item, seed: int) -> str:
    return f"wirebroker/chaos/{sha256(item.nodeid.encode()).hexdigest()[:32]}-{seed}"


def _summary(result: Result[_Run]) -> str:
    if (failure := result.failure) is None:
        said = f"passed {result.schedules} schedule{'' if result.schedules == 1 else 's'}."
        if not result.schedules:
            said = "no client produced, fetched or committed, so there was nothing to fault."
    elif failure.fails_calmly:
        said = "flaky: it also fails with no fault."
    else:
        said = f"failed under schedule {failure.number} ({failure.schedule.kind})."
    return "\n".join([" ".join([said, *result.notes]), *starmap(_once, result.unrepeated)])


def _once(schedule: planner.Schedule, run: _Run) -> str:
    details = next((each.longreprtext for each in run.reports if _is_failure(each)), "")
    errors = [line for line in details.splitlines() if line.startswith("E ")]
    head = (
        f"  It failed once with --kafka-chaos-seed={schedule.seed}, and not in {REPEATS} repeats:"
    )
    lines = [*(f"{each.description}." for each in run.events), *errors[:3]]
    return "\n    ".join([head, *lines])


def _story(failure: Failure[_Run], calm: _Run, keywords: Mapping[str, Any]) -> str:
    if failure.fails_calmly:
        return "It passed its calm run and failed a second one, so it is flaky without any fault."
    schedule, faults, run = failure.schedule, failure.shrunk.faults, failure.run
    known = {each.code for each in calm.findings}
    causes = [f"{each.code}: {each.message}" for each in run.findings if each.code not in known]
    # Findings see a write's duplicates, but not its order or its loss.
    unexplained = [each for each in faults if not causes or each.api == "Produce"]
    apis = {each.api for each in calm.traffic.streams}
    usual = (wording.usual_cause(each, apis) for each in unexplained)
    marker = [f"@pytest.mark.kafka(brokers={_BROKERS})"]
    needs_marker = failure.shrunk.needs_brokers and "brokers" not in keywords
    parts = {
        "What happened": [
            f"{each.description} (client {each.client_id!r})." for each in run.events
        ],
        "Likely cause": [*causes[:2], *dict.fromkeys(usual)],
        "To reproduce it, begin the test with": marker * needs_marker
        + list(map(wording.as_call, faults)),
    }
    which = f"Shrunk from {len(schedule.faults)} to {len(faults)}, the"
    lines = [
        f"It passed calmly, and failed under schedule {failure.number} ({schedule.kind}). "
        f"{which if len(faults) < len(schedule.faults) else 'The'} faults failed it again in "
        f"{failure.reproduced} of {REPEATS} repeats."
    ]
    for title, items in parts.items():
        lines += [f"{title}:", *(f"    {each}" for each in items)]
    return "\n".join([*lines, f"Or replay the schedule with --kafka-chaos-seed={schedule.seed}"])


def _explain(report: pytest.TestReport, story: str) -> None:
    """With the failure itself, since `report.sections` are hidden by --show-capture."""
    if add_section := getattr(report.longrepr, "addsection", None):
        add_section("Kafka chaos", story)
    else:
        report.longrepr = f"{report.longrepr}\n\nKafka chaos: {story}"
