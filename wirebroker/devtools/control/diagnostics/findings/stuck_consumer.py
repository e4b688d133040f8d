"""A consumer does not get past one offset, as with a record that it cannot process."""

from collections.abc import Iterator

from wirebroker.devtools.control.diagnostics.findings.finding import Evidence
from wirebroker.devtools.control.diagnostics.observations import name_of

_REREADS, _RESTARTS, _REPEATED_COMMITS, _IDLE_MS = 10, 5, 10, 120_000
_ADVICE = (
    "If the record there cannot be processed, send it to a dead-letter topic and commit past it. "
    "Otherwise check enable.auto.commit, or that commit() is reached."
)


def find(evidence: Evidence) -> Iterator[tuple[str, str]]:
    seen = evidence.seen
    for (place, _), rereads in seen.rereads.items():
        if rereads.count >= _REREADS:
            message = (
                f"It fetched {name_of(place)} from offset {rereads.offset} again {rereads.count} "
                f"times. {_ADVICE}"
            )
            yield rereads.client_id, message
    for (group, place), commit in seen.commits.items():
        reads = seen.reads.get((place, commit.client_id))
        # One more offset may be a transaction marker.
        is_behind = reads is not None and 0 <= commit.offset < reads.sure_end - 1
        idle_ms = evidence.now_ms - max(commit.since_ms, reads.last_ms if reads else 0)
        has_members = group in seen.groups.records and seen.groups.records[group].members
        if commit.restarts >= _RESTARTS:
            sign = f"consumers have started there {commit.restarts} times"
        elif is_behind and commit.repeats >= _REPEATED_COMMITS:
            sign = f"it has committed that {commit.repeats + 1} times, and was sent later records"
        elif is_behind and has_members and idle_ms >= _IDLE_MS:
            sign = f"it was sent later records {idle_ms // 1000} s ago"
        else:
            continue
        where = f"offset {commit.offset}" if commit.offset >= 0 else "the start"
        yield (
            commit.client_id,
            (f"Group {group!r} is stuck at {where} of {name_of(place)}: {sign}. {_ADVICE}"),
        )
