"""All the brokers of one process: usually one, or with `--brokers` a whole cluster."""

import logging
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

import trio

from wirebroker.api.request_context import NO_HOOKS, Hooks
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
    """Run the brokers. Reports them once they can serve, and shuts down cleanly when cancelled."""
    async with open_supervisor(host, settings) as supervisor:
        task_status.started(await supervisor.start(supervisor.resources))
        await trio.sleep_forever()


@asynccontextmanager
async def open_supervisor(
    host: Host, settings: Sequence[Settings], hooks: Hooks = NO_HOOKS
) -> AsyncIterator[BrokerSupervisor]:
    """Acquire the ports and log directories, and yield a supervisor with no broker started yet."""
    with ExitStack() as cleanup:
        client_logger, rate_limit = logging.getLogger("wirebroker.clients"), RateLimitFilter()
        client_logger.addFilter(rate_limit)
        cleanup.callback(client_logger.removeFilter, rate_limit)
        resources = await acquire_resources(host, settings, cleanup)
        async with open_backend(host, resources) as backend, trio.open_nursery() as tasks:
            if len(resources) > 1:
                _check_broker_count(await backend.read_image(), len(resources))
            yield BrokerSupervisor(host, resources, backend, hooks, tasks)
            tasks.cancel_scope.cancel()


def _check_broker_count(image: MetadataImage, count: int) -> None:
    """Compare --brokers with the last run. Only a broker without replicas may be omitted."""
    omitted = sorted(node_id for node_id in image.nodes if node_id > count)
    replica_counts = Counter(node_id for state in image.partitions() for node_id in state.replicas)
    if needed := [node_id for node_id in omitted if replica_counts[node_id]]:
        last = needed[-1]
        raise BrokerFailure(
            f"--brokers {count} leaves out broker {last}, which holds {replica_counts[last]} "
            f"replicas; use --brokers {last}, and to run fewer, first move the replicas off with "
            "kafka-reassign-partitions"
        )
    for node_id in omitted:
        logger.info(
            "Broker %d holds no replica and is left out: it counts as down, and may be given "
            "replicas until `kafka-cluster unregister --id %d`",
            *(node_id, node_id),
        )
    for node_id in range(1, count + 1):
        if image.nodes and node_id not in image.nodes:
            logger.info("Broker %d is new: topics stay where they are until reassigned", node_id)
