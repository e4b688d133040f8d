"""A line every few seconds during a long step, so that it does not look stuck."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_INTERVAL_S = 10


@contextmanager
def saying_while_busy(what: str) -> Iterator[None]:
    started, is_done = time.monotonic(), threading.Event()

    def say() -> None:
        while not is_done.wait(_INTERVAL_S):
            seconds = time.monotonic() - started
            print(f"{time.strftime('%H:%M:%S')} {what}: {seconds:.0f} s", file=stderr, flush=True)

    # A copy, since Spark's start may point the descriptor itself at a file.
    with open(os.dup(2), "w") as stderr:
        (thread := threading.Thread(target=say, daemon=True)).start()
        try:
            yield
        finally:
            is_done.set()
            thread.join()
