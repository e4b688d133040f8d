"""Helpers for Spark jobs. `__all__` is the public interface: see docs/use/spark.md."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from wirebroker.spark.errors import QueryError, SetupError
    from wirebroker.spark.listener import CommitListener
    from wirebroker.spark.registry import SchemaRegistry
    from wirebroker.spark.session import local_session
    from wirebroker.spark.wait import wait_for_query

__all__ = [
    "CommitListener",
    "QueryError",
    "SchemaRegistry",
    "SetupError",
    "local_session",
    "wait_for_query",
]

_MODULES = {
    "CommitListener": "listener",
    "QueryError": "errors",
    "SchemaRegistry": "registry",
    "SetupError": "errors",
    "local_session": "session",
    "wait_for_query": "wait",
}

if not TYPE_CHECKING:

    def __getattr__(name):
        """On first use, since the log shipper imports this package and has no pyspark."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(__import__(f"{__name__}.{_MODULES[name]}", fromlist=[name]), name)
