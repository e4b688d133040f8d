"""Applies a seed before the first client is served."""

import logging
from collections.abc import Awaitable, Callable

from wirebroker.client.client import Client
from wirebroker.devtools.seed import Seed, apply_seed
from wirebroker.host.machine import RunInThread
from wirebroker.log import steps
from wirebroker.log.directory import LogDirectory
from wirebroker.server.storage import as_broker_failure

logger = logging.getLogger("wirebroker.seed")

MARKER_FILE = ".seeded"

Seeder = Callable[[Client], Awaitable[None]]  # Run again, it finishes what it began.


def seeder_for(seed: Seed, run_in_thread: RunInThread) -> Seeder:
    return lambda client: apply_seed(client, seed, run_in_thread)


async def seed_once(client: Client, seeder: Seeder, directory: LogDirectory) -> None:
    """Once per data directory, so that what a user deletes later stays deleted."""
    mark = f"{directory.path}/{MARKER_FILE}"
    with as_broker_failure(directory.path):
        if steps.read_file(directory.disk, mark) is not None:
            logger.info(
                "The seed is not applied: %s has had one. Empty it to seed again.", directory.path
            )
            return
    await seeder(client)
    with as_broker_failure(directory.path):
        steps.run_blocking(steps.replace_file(directory.disk, mark, b""))
