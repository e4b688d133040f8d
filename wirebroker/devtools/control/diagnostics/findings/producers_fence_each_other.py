"""Two live producers have one transactional id. One that is replaced once is as designed."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for transactional_id, state in evidence.seen.transactions.ids.items():
        if len(state.fenced_epochs) >= 2 or (state.fenced_epochs and state.starts >= 3):
            message = (
                f"It and another client, {state.previous_client_id!r}, share the transactional id "
                f"{transactional_id!r}. {state.starts} producers have started with it, and each "
                "fences the one before while that still runs. Give each instance its own "
                "transactional.id."
            )
            yield state.client_id or "", message
