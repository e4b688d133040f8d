"""A group has committed past records that its consumer was never sent."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence, offsets_text
from wirebroker.devtools.control.diagnostics.observations import name_of


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for (group, place), skip in evidence.seen.skips.items():
        message = (
            f"It committed {skip.committed} in {name_of(place)} for group {group!r}, but never "
            f"fetched {offsets_text(skip.skipped)}, which the group now skips. Commit the offset "
            "of the last processed record plus one, and check any seek() and auto.offset.reset."
        )
        yield skip.client_id, message
