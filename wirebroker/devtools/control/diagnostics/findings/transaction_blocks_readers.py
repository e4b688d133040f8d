"""A transaction stays open while read_committed consumers wait behind it."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence
from wirebroker.devtools.control.diagnostics.observations import name_of

_LONG_MS = 5000


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    for transactional_id, state in evidence.seen.transactions.ids.items():
        block, tense = state.longest_block, "was"
        open_ms = evidence.now_ms - state.open.started_ms if state.open else 0
        if state.open and state.open.blocked and open_ms >= _LONG_MS:
            block, tense = (open_ms, state.open.blocked), "has been"
        if block and block[0] >= _LONG_MS:
            duration_ms, reader = block
            message = (
                f"Its transaction {transactional_id!r} {tense} open for {duration_ms // 1000} s, "
                f"and held client {reader.client_id!r} at offset {reader.offset} of "
                f"{name_of(reader.place)}. Commit or abort sooner, also on errors, and lower "
                "transaction.timeout.ms."
            )
            yield state.client_id or "", message
