"""Runs a cluster in a child process, and takes the same calls as `InThread`.

They talk in pickles over the child's standard input and output. The child stops when its input
ends, so it does not outlive a parent that is killed.
"""

import logging
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from typing import IO, Any

from wirebroker.server.log_names import SpeakerFormatter
from wirebroker.testing.errors import ClusterError
from wirebroker.testing.plan import Plan
from wirebroker.testing.threaded import InThread, Order

_START, _STOP = 0, 1  # The numbers of the two replies that no order asks for.


class InProcess:
    def __init__(self, plan: Plan) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen([sys.executable, "-m", __name__], stdin=pipe, stdout=pipe)
        assert self._child.stdin is not None
        self._orders = self._child.stdin
        self._lock = threading.Lock()
        self._numbers = count(_STOP + 1)
        started, self._stopped = Future[Any](), Future[Any]()
        self._awaited: dict[int, Future[Any]] = {_START: started, _STOP: self._stopped}
        self._reader = threading.Thread(target=self._read, name="wirebroker", daemon=True)
        self._reader.start()
        try:
            with suppress(BrokenPipeError):
                _send(self._orders, plan)
            started.result()
        except BaseException:
            self._end()
            raise

    def submit(self, order: Order) -> "Future[Any]":
        future: Future[Any] = Future()
        with self._lock:
            if _STOP not in self._awaited or self._orders.closed:
                raise ClusterError("The cluster's process has ended.")
            number = next(self._numbers)
            self._awaited[number] = future
            with suppress(BrokenPipeError):  # The reader meets the end too, and reports it.
                _send(self._orders, (number, order))
        return future

    def stop(self) -> None:
        self._end()
        self._stopped.result()

    def _end(self) -> None:
        with self._lock, suppress(BrokenPipeError):
            self._orders.close()
        self._reader.join()
        self._child.wait()

    def _read(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, result, error = pickle.load(replies)
                future = self._awaited.pop(number)
                future.set_exception(error) if error else future.set_result(result)
        status = self._child.wait()
        with self._lock:
            while self._awaited:
                ended = ClusterError(f"The cluster's process has ended, with status {status}.")
                self._awaited.popitem()[1].set_exception(ended)


def _send(stream: IO[bytes], message: object) -> None:
    stream.write(pickle.dumps(message))
    stream.flush()


def _serve_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then stops it.
    orders, replies = sys.stdin.buffer, sys.stdout.buffer
    to_stderr, sending = logging.StreamHandler(), threading.Lock()
    to_stderr.setFormatter(SpeakerFormatter())
    logging.basicConfig(handlers=[to_stderr])

    def reply(number: int, result: object, error: BaseException | None) -> None:
        with sending, suppress(BrokenPipeError):
            _send(replies, (number, result, error))

    def pass_on(number: int, done: "Future[Any]") -> None:
        reply(number, None if done.exception() else done.result(), done.exception())

    awaited = _START
    try:
        cluster = InThread(pickle.load(orders))
        reply(_START, None, None)
        awaited = _STOP
        with suppress(EOFError):
            while True:
                number, order = pickle.load(orders)
                cluster.submit(order).add_done_callback(partial(pass_on, number))
        cluster.stop()
        reply(_STOP, None, None)
    except ClusterError as error:
        reply(awaited, None, error)


if __name__ == "__main__":
    _serve_parent()
