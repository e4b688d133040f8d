"""A Kafka cluster for a test. `__all__` is the public interface: see docs/use/testing.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wirebroker.client.models import Decoded, Position, Record
    from wirebroker.devtools.control.diagnostics.findings.finding import Finding
    from wirebroker.devtools.control.diagnostics.group_history import GroupEvent
    from wirebroker.devtools.control.diagnostics.transaction_history import TransactionEvent
    from wirebroker.devtools.control.request_log import Exchange
    from wirebroker.testing.cluster import Cluster
    from wirebroker.testing.errors import ClusterError
    from wirebroker.testing.faults import Fault

__all__ = [
    "Cluster",
    "ClusterError",
    "Decoded",
    "Exchange",
    "Fault",
    "Finding",
    "GroupEvent",
    "Position",
    "Record",
    "TransactionEvent",
]

_HOMES = {
    "Cluster": "wirebroker.testing.cluster",
    "ClusterError": "wirebroker.testing.errors",
    "Decoded": "wirebroker.client.models",
    "Exchange": "wirebroker.devtools.control.request_log",
    "Fault": "wirebroker.testing.faults",
    "Finding": "wirebroker.devtools.control.diagnostics.findings.finding",
    "GroupEvent": "wirebroker.devtools.control.diagnostics.group_history",
    "TransactionEvent": "wirebroker.devtools.control.diagnostics.transaction_history",
    "Position": "wirebroker.client.models",
    "Record": "wirebroker.client.models",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """On first use, since every run of pytest imports this package to find the plugin."""
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(_HOMES[name], fromlist=[name]), name)
