"""Runs a cluster on an event loop of its own, in one thread, and takes calls from any other."""

import logging
import threading
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import trio

from wirebroker.config.per_broker import replication_warnings
from wirebroker.config.settings import SettingError
from wirebroker.controller.backends.backend import RegistrationRefused, StoreFailed
from wirebroker.devtools.control.controls import Controls, open_controls
from wirebroker.devtools.control.operation import OperationContext, OperationFunction
from wirebroker.host.real.network import listen
from wirebroker.protocol.errors import ApiError
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.testing.cluster_config import ClusterConfig
from wirebroker.testing.errors import ClusterError

logger = logging.getLogger("wirebroker.server")

_LOOPBACK = "127.0.0.1"


class Call(NamedTuple):
    """An operation with its arguments. It can be pickled, since functions are pickled by name."""

    operation: OperationFunction[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class ThreadRunner:
    def __init__(self, cluster_config: ClusterConfig) -> None:
        """Returns once the cluster can serve."""
        self._ready: Future[None] = Future()
        self._failure: BaseException | None = None
        self._thread = threading.Thread(
            target=self._run, args=(cluster_config,), name="wirebroker", daemon=True
        )
        self._stop_scope = trio.CancelScope()
        self._has_loop = threading.Event()
        self._thread.start()
        try:
            self._ready.result()
        except BaseException:  # Ctrl-C too.
            self._end()
            raise

    def submit(self, call: Call) -> "Future[Any]":
        future: Future[Any] = Future()

        def begin() -> None:
            if self._is_open:
                self._calls.start_soon(self._execute, call, future)
            else:
                future.set_exception(self._stopped())

        try:
            self._token.run_sync_soon(begin)
        except trio.RunFinishedError:
            future.set_exception(self._stopped())
        return future

    def stop(self) -> None:
        self._end()
        if self._failure:
            raise self._failure

    def _end(self) -> None:
        self._has_loop.wait()
        with suppress(trio.RunFinishedError):
            self._token.run_sync_soon(self._stop_scope.cancel)
        self._thread.join()

    def _stopped(self) -> ClusterError:
        return ClusterError(
            f"The cluster has stopped{f': {self._failure}' if self._failure else '.'}"
        )

    def _run(self, cluster_config: ClusterConfig) -> None:
        try:
            trio.run(self._serve, cluster_config)
        except BaseException as failure:
            self._failure = _for_caller(first_cause(failure))
            if not self._ready.done():
                self._ready.set_exception(self._failure)

    async def _serve(self, cluster_config: ClusterConfig) -> None:
        self._token, self._is_open = trio.lowlevel.current_trio_token(), False
        self._has_loop.set()
        settings, seed = cluster_config.read()
        for notice in (
            *settings[0].notices(),
            *replication_warnings(settings[0], cluster_config.brokers),
        ):
            logger.warning("%s", notice)
        with self._stop_scope:
            async with open_controls(
                settings,
                is_durable=False,
                has_registry=cluster_config.has_schema_registry,
                has_diagnostics=cluster_config.has_diagnostics,
            ) as controls:
                await controls.open(
                    seed, cluster_config.create_topics, cluster_config.snapshot_path
                )
                await self._accept_calls(controls)

    async def _accept_calls(self, controls: Controls) -> None:
        self._context = OperationContext(controls)
        async with trio.open_nursery() as self._calls:
            if controls.registry:
                _start_schema_registry(controls, self._calls)
            self._is_open = True
            self._ready.set_result(None)
            try:
                await trio.sleep_forever()
            finally:
                self._is_open = False

    async def _execute(self, call: Call, future: "Future[Any]") -> None:
        try:
            await self._context.controls.wait_until_recovered()
            future.set_result(await call.operation(self._context, *call.args, **call.kwargs))
        except Exception as error:
            future.set_exception(_for_caller(first_cause(error)))
        finally:
            if not future.done():
                future.set_exception(self._stopped())


def _start_schema_registry(controls: Controls, tasks: trio.Nursery) -> None:
    from wirebroker.devtools.web.access_control import AccessPolicy
    from wirebroker.devtools.web.registry_server import serve_registry

    (listener,) = listen(_LOOPBACK, 0)
    controls.require_registry().url = f"http://{_LOOPBACK}:{listener.port}"
    access = AccessPolicy(_LOOPBACK, token=None)
    tasks.start_soon(serve_registry, controls, access, [listener.listening_socket])


def _for_caller(error: BaseException) -> BaseException:
    if isinstance(error, ApiError):
        return ClusterError(error.message or error.code.name, error.code.name)
    if isinstance(error, SettingError | BrokerFailure | RegistrationRefused | StoreFailed):
        return ClusterError(str(error))
    return error
