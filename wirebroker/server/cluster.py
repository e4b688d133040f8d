"""All the brokers of one process: usually one, or with `--brokers` a whole cluster."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

import trio

from wirebroker.api.request_context import RequestInterceptor
from wirebroker.config.settings import Settings
from wirebroker.host.machine import Host
from wirebroker.metadata.image import MetadataImage
from wirebroker.server.broker import Broker
from wirebroker.server.broker_logging import RateLimitFilter
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.metadata_backend import open_backend
from wirebroker.server.resources import acquire_resources
from wirebroker.server.supervisor import BrokerSupervisor

logger = logging.getLogger("wirebroker.server")


async def run_cluster(
    host: Host,
    settings: Sequence[Settings],
    *,
    task_status: trio.TaskStatus[Sequence[Broker]] = trio.TASK_STATUS_IGNORED,
) -> None:
    """Reports its brokers once they can serve, and stops cleanly when it is cancelled."""
    async with open_supervisor(host, settings) as crew:
        task_status.started(await crew.start(crew.premises))
        await trio.sleep_forever()


@asynccontextmanager
async def open_supervisor(
    host: Host, settings: Sequence[Settings], tap: RequestInterceptor | None = None
) -> AsyncIterator[BrokerSupervisor]:
    """It has its ports and disks, and has yet to start a broker."""
    with ExitStack() as cleanup:
        about_clients, flood_filter = logging.getLogger("wirebroker.clients"), RateLimitFilter()
        about_clients.addFilter(flood_filter)
        cleanup.callback(about_clients.removeFilter, flood_filter)
        premises = await acquire_resources(host, settings, cleanup)
        async with open_backend(host, premises) as registry, trio.open_nursery() as tasks:
            if len(premises) > 1:
                _check_count(await registry.peek(), len(premises))
            yield BrokerSupervisor(host, premises, registry, tap, tasks)
            tasks.cancel_scope.cancel()


def _check_count(image: MetadataImage, count: int) -> None:
    """Against the last run's. A broker may be left out only once nothing depends on it."""
    left_out = sorted(node_id for node_id in image.nodes if node_id > count)
    held = Counter(node_id for state in image.partitions() for node_id in state.replicas)
    if needed := [node_id for node_id in left_out if held[node_id]]:
        last = needed[-1]
        raise BrokerFailure(
            f"--brokers {count} leaves out broker {last}, which holds {held[last]} replicas; "
            f"use --brokers {last}, and to do with fewer, first move the replicas off with "
            "kafka-reassign-partitions"
        )
    for node_id in left_out:
        logger.info(
            "Broker %d holds no replica and is left out: it counts as down, and may be given "
            "replicas until `kafka-cluster unregister --id %d`",
            *(node_id, node_id),
        )
    for node_id in range(1, count + 1):
        if image.nodes and node_id not in image.nodes:
            logger.info("Broker %d is new: topics stay where they are until reassigned", node_id)
