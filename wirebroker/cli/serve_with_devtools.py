"""`serve` with seeds, faults or HTTP. It is imported only when a flag needs it."""

import argparse
from collections.abc import Collection, Sequence

import trio

from wirebroker.cli import http
from wirebroker.cli.supervision import ReadyFile
from wirebroker.config.settings import SettingError, Settings
from wirebroker.devtools.control.chaos.status import DEFAULT_INTERVAL_MS
from wirebroker.devtools.control.controls import open_controls
from wirebroker.devtools.control.seeding import seeder_for
from wirebroker.devtools.seed import Seed
from wirebroker.protocol.errors import ApiError
from wirebroker.server.broker import Broker
from wirebroker.server.failure import BrokerFailure


async def run_with_devtools(
    settings: Sequence[Settings],
    options: argparse.Namespace,
    seed: Seed | None,
    topics: Seed | None,
    ready_file: ReadyFile | None,
    *,
    task_status: trio.TaskStatus[Collection[Broker]],
) -> None:
    has_http = options.http_port is not None
    async with (
        open_controls(
            settings,
            is_durable=not options.ephemeral,
            logs_requests=options.log_requests,
            has_registry=options.registry_port is not None,
            has_diagnostics=has_http and not options.no_diagnostics,
        ) as controls,
        trio.open_nursery() as tasks,
    ):
        if has_http or controls.registry:
            url = http.start(options, controls, tasks)
            if ready_file:
                ready_file.http_url = url
                ready_file.schema_registry_url = (
                    controls.registry.url if controls.registry else None
                )
        try:
            listed = topics and seeder_for(topics, controls.host.run_in_thread)
            await controls.open(seed, listed, options.snapshot)
        except ApiError as error:
            raise BrokerFailure(f"cannot make the first topics: {error.message}") from None
        except SettingError as error:
            raise BrokerFailure(str(error)) from None
        if options.chaos is not None:
            controls.chaos.start_soak(options.chaos, DEFAULT_INTERVAL_MS)
        elif not (options.log_requests or has_http):
            controls.disable_interceptor()
        task_status.started(controls.brokers.running_view)
        await trio.sleep_forever()
