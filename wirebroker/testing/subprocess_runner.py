"""Runs a cluster in a child process, and takes the same calls as `ThreadRunner`.

They talk in pickles over the child's standard input and output. The child stops when its input
ends, so it does not outlive a parent that is killed.
"""

import io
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

from wirebroker.server.broker_logging import BrokerNameFormatter
from wirebroker.testing.cluster_config import ClusterConfig
from wirebroker.testing.errors import ClusterError
from wirebroker.testing.thread_runner import Call, ThreadRunner

_START, _STOP = 0, 1  # The numbers of the two replies that no call asks for.


class SubprocessRunner:
    def __init__(self, cluster_config: ClusterConfig) -> None:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen([sys.executable, "-m", __name__], stdin=pipe, stdout=pipe)
        assert self._child.stdin is not None
        self._calls = self._child.stdin
        self._lock = threading.Lock()
        self._numbers = count(_STOP + 1)
        started, self._stopped = Future[Any](), Future[Any]()
        self._pending: dict[int, Future[Any]] = {_START: started, _STOP: self._stopped}
        self._reader = threading.Thread(target=self._read, name="wirebroker", daemon=True)
        self._reader.start()
        try:
            with suppress(BrokenPipeError):
                _send(self._calls, _pickled(cluster_config))
            started.result()
        except BaseException:
            self._end()
            raise

    def submit(self, call: Call) -> "Future[Any]":
        future: Future[Any] = Future()
        with self._lock:
            if _STOP not in self._pending or self._calls.closed:
                raise ClusterError("The cluster's process has ended.")
            number = next(self._numbers)
            message = _pickled((number, call))
            self._pending[number] = future
            with suppress(BrokenPipeError):  # The reader meets the end too, and reports it.
                _send(self._calls, message)
        return future

    def stop(self) -> None:
        self._end()
        self._stopped.result()

    def _end(self) -> None:
        with self._lock, suppress(BrokenPipeError):
            if not self._calls.closed:
                with self._calls:  # Closing is not enough, since a fork may hold the pipe open.
                    _send(self._calls, _pickled(None))
        self._reader.join()
        self._child.wait()

    def _read(self) -> None:
        assert self._child.stdout is not None
        with self._child.stdout as replies, suppress(EOFError, pickle.UnpicklingError):
            while True:
                number, result, error = pickle.load(replies)
                future = self._pending.pop(number)
                future.set_exception(error) if error else future.set_result(result)
        status = self._child.wait()
        with self._lock:
            while self._pending:
                ended = ClusterError(f"The cluster's process has ended, with status {status}.")
                self._pending.popitem()[1].set_exception(ended)


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: object) -> Any:
        """The child may be unable to import a test's own kinds of string, such as an enum."""
        if isinstance(value, str):
            return str, (str.__str__(value),)
        return (int, (int(value),)) if isinstance(value, int) else NotImplemented


def _pickled(message: object) -> bytes:
    _PlainPickler(out := io.BytesIO()).dump(message)
    return out.getvalue()


def _send(stream: IO[bytes], message: bytes) -> None:
    stream.write(message)
    stream.flush()


def _serve_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then stops it.
    calls, replies = sys.stdin.buffer, sys.stdout.buffer
    to_stderr, sending = logging.StreamHandler(), threading.Lock()
    to_stderr.setFormatter(BrokerNameFormatter())
    logging.basicConfig(handlers=[to_stderr])

    def reply(number: int, result: object, error: BaseException | None) -> None:
        with sending, suppress(BrokenPipeError):
            _send(replies, _pickled((number, result, error)))

    def forward(number: int, done: "Future[Any]") -> None:
        reply(number, None if done.exception() else done.result(), done.exception())

    pending = _START
    try:
        cluster = ThreadRunner(pickle.load(calls))
        reply(_START, None, None)
        pending = _STOP
        with suppress(EOFError):
            while message := pickle.load(calls):
                number, call = message
                cluster.submit(call).add_done_callback(partial(forward, number))
        cluster.stop()
        reply(_STOP, None, None)
    except ClusterError as error:
        reply(pending, None, error)


if __name__ == "__main__":
    _serve_parent()
