"""A retry has stored records a second time."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence
from wirebroker.devtools.control.diagnostics.observations import name_of


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for place, found in evidence.seen.duplicates.items():
        first, second = sorted(found.first_offsets)
        message = (
            f"A retry stored duplicates in {name_of(place)}, {found.records} in all: the record at "
            f"offset {first} is also at {second}. Set enable.idempotence=true, and leave retries "
            "to the client."
        )
        yield found.client_id, message
