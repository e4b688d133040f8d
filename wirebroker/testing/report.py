"""The sections of a failed test's report: findings, history and the last requests."""

from __future__ import annotations  # pytest 6.2 has no TestReport.

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import pytest

from wirebroker.config.definitions import suggestion
from wirebroker.devtools.control.diagnostics.findings import CODES
from wirebroker.testing.cluster import Cluster
from wirebroker.testing.errors import ClusterError

_SHOWN_LINES = 30


def check_codes(codes: Collection[str]) -> None:
    for code in [codes] if isinstance(codes, str) else codes:
        if code not in CODES:
            raise pytest.UsageError(f"No finding has the code {code!r}.{suggestion(code, CODES)}")


def fail_on_findings(report: pytest.TestReport, cluster: Cluster, ignored: Collection[str]) -> None:
    try:
        lines = [str(each) for each in cluster.findings() if each.code not in ignored]
    except ClusterError as error:
        lines = [str(error)]
    if lines:
        report.outcome = "failed"
        report.longrepr = "\n".join(["The test passed, but it has Kafka findings:", *lines])


def add_sections(report: pytest.TestReport, cluster: Cluster) -> None:
    with suppress(ClusterError):  # They are off, or it has stopped.
        endings = [each for each in cluster.transaction_history() if each.outcome != "committed"]
        for title, lines in (
            ("Kafka findings", list(map(str, cluster.findings()))),
            ("Kafka group history", [each.summary for each in cluster.group_history()]),
            ("Kafka transactions that did not commit", [each.summary for each in endings]),
        ):
            if lines and not all(line in str(report.longrepr) for line in lines):
                report.sections.append((title, "\n".join(lines[-_SHOWN_LINES:])))
    report.sections.append(("Last Kafka requests", last_requests(cluster)))


def last_requests(cluster: Cluster) -> str:
    """Equal requests share a line, or polls and heartbeats would displace the one that failed."""
    try:
        requests = cluster.requests
    except ClusterError as error:
        return str(error)
    counts = Counter(request.summary for request in requests)
    newest = list({request.summary: request for request in reversed(requests)}.values())
    failed = [request for request in newest if request.errors][:_SHOWN_LINES]
    shown = {request.summary for request in (*failed, *newest[:_SHOWN_LINES])}
    lines = [f"{counts[r.summary]:4} x {r.summary}" for r in reversed(newest) if r.summary in shown]
    return "\n".join(lines) or "No client has sent any."
