"""What lines do not say of themselves, and the user does."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from spark_examples.weblogs.formats.log_format import TextFormat

# What --json-key can set, and the field that each is.
MAPPABLE = {
    **{name: name for name in ("time", "client", "forwarded_for", "user", "host", "method")},
    "request": "request",
    "path": "target",
    **{name: name for name in ("query", "status", "bytes", "referer", "user_agent")},
    **{f"latency_{unit}": f"latency_{unit}" for unit in ("s", "ms", "us", "ns")},
}


@dataclass(frozen=True)
class Dialect:
    time_zone: str | None = None  # Of a time that names none.
    latency_unit: str | None = None  # Of a latency that is a bare number.
    log_formats: tuple[TextFormat, ...] = ()  # Tried before the others.
    json_keys: Mapping[str, str] = field(default_factory=dict)  # By field.

    def with_json_keys(self, keys: Mapping[str, tuple[str, ...]]) -> dict[str, tuple[str, ...]]:
        """A format's keys, with the user's first. The user's latency replaces any other."""
        if any(name.startswith("latency") for name in self.json_keys):
            timing = "latency", "time_taken", "end_time"
            keys = {name: each for name, each in keys.items() if not name.startswith(timing)}
        return {**keys, **{name: (k, *keys.get(name, ())) for name, k in self.json_keys.items()}}
