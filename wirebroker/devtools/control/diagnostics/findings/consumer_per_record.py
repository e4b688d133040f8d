"""A consumer is created for each record, or each poll."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence

_IN_A_ROW = 20


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for run in evidence.seen.short_consumers.values():
        if run.most >= _IN_A_ROW:
            message = (
                f"It made over {run.most} consumers in a row, each of which soon closed. "
                "Each pays for connections, and in a group for two rebalances. Keep one consumer, "
                "and poll it in a loop."
            )
            yield run.client_id, message
