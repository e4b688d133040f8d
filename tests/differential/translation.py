"""Between the terms that stories use and one broker's own: ids, addresses, clocks and order."""

import dataclasses
import time

from tests.differential.aliases import aliases_by_field
from tests.differential.batches import Batch, StoredRecords
from tests.differential.hash_order import unordered_lists
from wirebroker.protocol.schema import Struct

_CLOCK_FIELDS = {"base_timestamp", "log_append_time_ms", "max_timestamp", "timestamp"}
_CLOCK_FIELDS |= {"last_caught_up_timestamp", "last_fetch_timestamp", "last_timestamp"}
_CLOCK_FIELDS |= {"transaction_start_time_ms"}
_CLOCK_SLACK_MS = 5_000
_UNORDERED_SCALARS = {
    "DescribeTransactions.transaction_states.topics.partitions",
    "ListTransactions.unknown_state_filters",
}
LOG_DIR = "<the broker's log directory>"


class Translator:
    def __init__(self, broker, namespace):
        self._broker = broker
        self._namespace = namespace
        self._aliases = aliases_by_field()
        self._sent_payloads = set()
        self._started_ms = time.time() * 1000

    def for_broker(self, value, field_name=None):
        """A copy of a request, with this broker's ids and with bytes for batches."""
        if isinstance(value, Struct):
            fields = (field.name for field in value.FIELDS)
            return type(value)(*(self.for_broker(getattr(value, name), name) for name in fields))
        if field_name == "path":
            return value.replace(LOG_DIR, str(self._broker.log_dir))
        if isinstance(value, Batch):
            self._sent_payloads.add(value.payload())
            producer_id = self.for_broker(value.producer_id, "producer_id")
            return dataclasses.replace(value, producer_id=producer_id).encode()
        if isinstance(value, list | tuple):
            return [self.for_broker(element, field_name) for element in value]
        return self._aliases[field_name].real(value) if field_name in self._aliases else value

    def normalise(self, reply, request):
        """Rewrites the reply in place."""
        return self._normal(reply, request.NAME, unordered_lists(request))

    def _normal(self, value, path, unordered):
        if isinstance(value, memoryview):
            value = StoredRecords(bytes(value), self._sent_payloads)
        if isinstance(value, Struct):
            for field in value.FIELDS:
                inner = self._normal(getattr(value, field.name), f"{path}.{field.name}", unordered)
                setattr(value, field.name, inner)
            return value
        if isinstance(value, list | tuple):
            if path == "ListGroups.groups":  # The groups of earlier stories go on timing out.
                value = [group for group in value if group.group_id.startswith(self._namespace)]
            if path == "DescribeLogDirs.results.topics":  # Internal ones hold those groups.
                value = [topic for topic in value if topic.name.startswith(self._namespace)]
            if path == "ListTransactions.transaction_states":
                value = [t for t in value if t.transactional_id.startswith(self._namespace)]
            if path == "ListConfigResources.config_resources":
                value = [r for r in value if r.resource_name.startswith((self._namespace, "1"))]
            if path in _UNORDERED_SCALARS:
                value = sorted(value)
            if path in unordered:  # First, so that new ids get their aliases in one order.
                value = sorted(value, key=lambda entry: self._rank(entry, unordered[path]))
            return [self._normal(element, path, unordered) for element in value]
        return self._normal_scalar(value, path.rpartition(".")[2])

    def _normal_scalar(self, value, name):
        if name in self._aliases:
            return self._aliases[name].alias(value)
        if name in _CLOCK_FIELDS and self._is_recent(value):
            return "<the broker's clock>"
        if name in ("host", "port") and value == getattr(self._broker, name):
            return f"<the broker's {name}>"
        if name == "log_dir" and value == str(self._broker.log_dir):
            return LOG_DIR
        if name == "usable_bytes" and value > 0:
            return "<some room>"
        if name == "finalized_features_epoch" and value >= 0:
            return "<the metadata's version>"
        return value

    def _is_recent(self, time_ms):
        return self._started_ms - _CLOCK_SLACK_MS < time_ms < time.time() * 1000 + _CLOCK_SLACK_MS

    def _rank(self, entry, key_fields):
        key = [] if key_fields else [entry]
        for name in key_fields:
            value = getattr(entry, name)
            key.append(
                self._aliases[name].alias_if_known(value) if name in self._aliases else value
            )
        return repr(key), getattr(entry, "error_code", 0)
