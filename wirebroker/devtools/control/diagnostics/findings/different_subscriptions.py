"""A group's members subscribe to different topics."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for group, record in evidence.seen.groups.records.items():
        if record.unequal:
            first, other, _ = record.unequal
            message = (
                f"In group {group!r} it subscribed to {list(other.topics)}, and another member, "
                f"{first.client_id!r}, to {list(first.topics)}. Each restart of one rebalances the "
                "other. Give each application its own group.id."
            )
            yield other.client_id, message
