"""A producer is created for each record, or each few."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence

_IN_A_ROW = 20


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for run in evidence.seen.short_producers.values():
        if run.most >= _IN_A_ROW:
            message = (
                f"It made over {run.most} producers in a row, each of which wrote a few records "
                "and closed. Each pays for connections and metadata, and batches nothing. Keep "
                "one producer for the life of the process: it is safe to share."
            )
            yield run.client_id, message
