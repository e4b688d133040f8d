"""Running until the work is done, or until Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from spark_examples.preflight import SetupError

if TYPE_CHECKING:
    from pyspark.sql.streaming.query import StreamingQuery


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """An event in place of an exception, which would land in a transaction or a call to the JVM."""
    requested = threading.Event()
    former = {
        number: signal.signal(number, lambda *_: requested.set())
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield requested
    finally:
        for number, handler in former.items():
            signal.signal(number, handler)


def await_queries(
    queries: Sequence["StreamingQuery"],
    on_tick: Callable[[], None] = lambda: None,
    on_interrupt: Callable[[], None] = lambda: None,
) -> bool:
    """Whether they all ran to their end. If one fails, the others are stopped."""
    with stop_requests() as stop:
        try:
            while not stop.wait(0.25):
                is_running = any(query.isActive for query in queries)
                for query in queries:
                    if failure := query.exception():
                        raise SetupError(f"Spark stopped: {str(failure).splitlines()[0]}")
                on_tick()
                if not is_running:
                    return True
            on_interrupt()
            return False
        finally:
            for query in queries:
                query.stop()
