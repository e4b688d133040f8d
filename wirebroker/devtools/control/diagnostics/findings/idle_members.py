"""A group has more members than partitions."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for group, record in evidence.seen.groups.records.items():
        if idle := record.idle:
            message = (
                f"Group {group!r} had more members ({idle.members}) than partitions "
                f"({idle.partitions}), so this one was assigned none. Add partitions, run fewer "
                "consumers, or give it its own group.id if it should get every record."
            )
            yield idle.client_id, message
