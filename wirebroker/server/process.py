"""The broker process: startup, the ready line, and shutdown on a signal."""

import gc
import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import ExitStack

import trio

from wirebroker.config.per_broker import replication_warnings
from wirebroker.config.settings import Settings
from wirebroker.controller.backends.backend import RegistrationRefused, StoreFailed
from wirebroker.host.real.machine import RealHost
from wirebroker.host.real.system import STOP_SIGNALS
from wirebroker.protocol import frames, wire_types
from wirebroker.records import validation, walk
from wirebroker.server.broker import Broker
from wirebroker.server.cluster import run_cluster
from wirebroker.server.failure import BrokerFailure, first_cause
from wirebroker.server.listeners import format_address, local_endpoint

logger = logging.getLogger("wirebroker.server")

IS_COMPILED = not any(
    str(module.__file__).endswith(".py") for module in (frames, wire_types, validation, walk)
)
_GC_THRESHOLD = 5000  # Requests create no cycles, so frequent GC is wasted.
_MMAP_THRESHOLD_BYTES = 8 * 1024 * 1024


# Starts the brokers. The result may be a live view of those that are running.
StartBrokers = Callable[[trio.Nursery], Awaitable[Collection[Broker]]]
OnReady = Callable[[Sequence[str]], None]  # Called with the addresses, beside the ready line.


def serve_until_signalled(
    settings: Sequence[Settings],
    start: StartBrokers | None = None,
    before_ready: OnReady | None = None,
    on_ready: OnReady | None = None,
) -> str | None:
    """Run until a stop signal. Returns any fatal error's message. `start` overrides the startup."""
    failure = None
    try:
        trio.run(_serve, settings, start, before_ready, on_ready)
    except* (BrokerFailure, RegistrationRefused, StoreFailed) as failures:
        failure = str(first_cause(failures))
    return failure


async def _serve(
    settings: Sequence[Settings],
    start: StartBrokers | None,
    before_ready: OnReady | None,
    on_ready: OnReady | None,
) -> None:
    with ExitStack() as until_stopped:
        async with trio.open_nursery() as tasks:
            if start:
                brokers = await start(tasks)
            else:
                brokers = await tasks.start(run_cluster, RealHost(len(settings)), settings)
            # Not earlier: log recovery does not yield, and would delay a signal until it ended.
            receiver = trio.open_signal_receiver(*STOP_SIGNALS)
            signals = until_stopped.enter_context(receiver)
            gc.freeze()  # Startup objects are long-lived, so exclude them from collections.
            gc.set_threshold(_GC_THRESHOLD)
            # Raise glibc's mmap threshold. It maps fresh pages for any block larger than the
            # largest freed so far, and the page faults would double the cost of a large batch.
            bytes(_MMAP_THRESHOLD_BYTES)
            by_id = sorted(brokers, key=lambda each: each.services.metadata.node_id)
            addresses = [format_address(local_endpoint(broker.endpoints[0])) for broker in by_id]
            if before_ready:
                before_ready(addresses)
            _announce(settings[0], addresses)
            if on_ready:
                on_ready(addresses)
            await anext(signals)
            if len(settings) == len(brokers) == 1:  # If all stop, no broker can take over.
                await next(iter(brokers)).controlled_shutdown()
            tasks.cancel_scope.cancel()


def _announce(settings: Settings, addresses: Sequence[str]) -> None:
    for notice in (*settings.notices(), *replication_warnings(settings, len(addresses))):
        logger.warning("%s", notice)
    if not IS_COMPILED:
        logger.warning(
            "Running uncompiled, which costs more CPU for each request and record. "
            "Install wirebroker where there is a C compiler to change that."
        )
    print(f"wirebroker ready on {','.join(addresses)}", flush=True)
