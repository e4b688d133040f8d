"""A broker as a whole process: the ready line, and the signals that stop it."""

import logging
import signal
from contextlib import ExitStack

import trio

from wirebroker.cluster.store import StoreFailed
from wirebroker.config.settings import Settings
from wirebroker.config.views import Endpoint
from wirebroker.records import walk
from wirebroker.server.broker import run_broker
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.listeners import address_of
from wirebroker.server.real_host import RealHost

logger = logging.getLogger("wirebroker.server")

_EVERY_INTERFACE = ("", "0.0.0.0", "::")


def serve_until_signalled(settings: Settings) -> str | None:
    """Returns why the broker failed, if it did."""
    failure: BaseException | None = None
    try:
        trio.run(_serve, settings)
    except* (BrokerFailure, StoreFailed) as failures:
        failure = failures
    while isinstance(failure, BaseExceptionGroup):
        failure = failure.exceptions[0]
    return None if failure is None else str(failure)


async def _serve(settings: Settings) -> None:
    with ExitStack() as until_stopped:
        async with trio.open_nursery() as tasks:
            endpoints = await tasks.start(run_broker, RealHost(), settings)
            # Not before: a recovery does not yield, and would put a signal off until its end.
            receiver = trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM)
            signals = until_stopped.enter_context(receiver)
            _announce(settings, endpoints[0])
            await anext(signals)
            tasks.cancel_scope.cancel()


def _announce(settings: Settings, endpoint: Endpoint) -> None:
    for notice in settings.notices():
        logger.warning("%s", notice)
    if not walk.COMPILED:
        logger.warning(
            "Running uncompiled, which costs more CPU for each produced record. "
            "Install wirebroker where there is a C compiler to change that."
        )
    if endpoint.host in _EVERY_INTERFACE:
        endpoint = endpoint._replace(host="localhost")
    print(f"wirebroker ready on {address_of(endpoint)}", flush=True)
