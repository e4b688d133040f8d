"""A producer does not wait for the in-sync replicas."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for (_, topic), writes in evidence.seen.writes.items():
        if writes.acks is not None:
            harm = "is lost if the leader fails" if writes.acks else "can be lost with no error"
            message = (
                f"It wrote to {topic} with acks={writes.acks}, so a record that it counts as sent "
                f"{harm}. Set acks=all and enable.idempotence=true."
            )
            yield writes.client_id, message
