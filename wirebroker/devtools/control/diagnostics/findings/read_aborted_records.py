"""A read_uncommitted consumer was sent the records of an aborted transaction."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence, offsets_text
from wirebroker.devtools.control.diagnostics.observations import name_of


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for (place, client_id), reads in evidence.seen.reads.items():
        transactional_id, aborted = evidence.seen.transactions.aborted.get(place, ("", ()))
        overlaps = (
            range(max(sent.start, each.start), min(sent.stop, each.stop))
            for each in aborted
            for sent in reads.sent_uncommitted
        )
        if overlap := next(filter(None, overlaps), None):
            message = (
                f"It was sent {offsets_text(overlap)} of {name_of(place)}, from a transaction "
                f"that was aborted; {transactional_id!r} is the latest to abort there. Set "
                "isolation.level=read_committed."
            )
            yield client_id, message
