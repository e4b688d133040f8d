"""What chaos reports. It is apart from the rest, which is loaded only when chaos is used."""

from typing import NamedTuple

DEFAULT_INTERVAL_MS = 2000


class ChaosEvent(NamedTuple):
    time_ms: int
    client_id: str
    description: str
    fault: int  # Its id, which the request log has too.


class ChaosStatus(NamedTuple):
    is_on: bool
    seed: int | None  # This and the next are None unless it runs continuously.
    interval_ms: int | None
    events: list[ChaosEvent]
