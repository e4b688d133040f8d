"""Opens the registry that the settings name, and checks that it goes with the brokers' disks."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

from wirebroker.config.per_broker import directory_name
from wirebroker.config.views import NodeSettings, ZooKeeperSettings
from wirebroker.controller.backends.backend import MetadataBackend
from wirebroker.controller.backends.embedded import sqlite_store
from wirebroker.controller.backends.embedded.backend import EmbeddedBackend, found_cluster
from wirebroker.host.machine import Host
from wirebroker.log import meta_properties
from wirebroker.metadata.image import MetadataImage
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.resources import BrokerResources
from wirebroker.server.storage import explained

logger = logging.getLogger("wirebroker.server")


@asynccontextmanager
async def open_backend(
    host: Host, brokers: Sequence[BrokerResources]
) -> AsyncIterator[MetadataBackend]:
    first = brokers[0]
    wanted_id = first.settings.view(NodeSettings).cluster_id
    used = {d.path: d.cluster_id for each in brokers for d in each.directories if d.cluster_id}
    if first.metadata_path is None:
        from wirebroker.controller.backends.zookeeper import backend as zookeeper

        settings, known = first.settings.view(ZooKeeperSettings), next(iter(used.items()), None)
        async with zookeeper.open_backend(settings, host, host.random, known) as registry:
            if not used:  # Or a new directory is taken for a live broker's, and given its id.
                await registry.await_vacancy(first.settings.view(NodeSettings).node_id)
            _compare_ids(wanted_id, registry.cluster_id)
            yield registry
    else:
        with ExitStack() as cleanup:
            with explained(first.metadata_path):
                store = _open_store(host, first.metadata_path, list(used))
                cleanup.callback(store.close)
                image = await store.load()
                _check_layout(host, first.metadata_path, image, brokers)
                if used and not image.cluster_id:
                    raise _orphaned(next(iter(used)), first.metadata_path, "knows of no cluster")
                if not image.cluster_id:
                    image = await found_cluster(host, store, image, wanted_id)
            _compare_ids(wanted_id, image.cluster_id)
            yield EmbeddedBackend(store, image, founders=len(brokers))


def _compare_ids(wanted: str | None, found: str) -> None:
    if wanted not in (None, found):
        logger.warning("cluster.id is %s, but the cluster keeps its first id, %s", wanted, found)


def _open_store(host: Host, directory: str, used: Sequence[str]) -> sqlite_store.SqliteStore:
    path = f"{directory}/{sqlite_store.FILE_NAME}"
    try:
        host.disk.size(path)
    except FileNotFoundError:
        for other in used:
            if sqlite_store.FILE_NAME in host.disk.list(other):
                raise BrokerFailure(
                    f"the metadata is in {other}, not in {directory}; "
                    "put that directory first in log.dirs, or point metadata.log.dir at it"
                ) from None
        if used:
            raise _orphaned(used[0], directory, "is missing") from None
        host.disk.make_directory(directory)
    return sqlite_store.SqliteStore(host, path)


def _orphaned(log_dir: str, directory: str, lack: str) -> BrokerFailure:
    return BrokerFailure(
        f"{log_dir} holds a cluster's logs, but {directory}/{sqlite_store.FILE_NAME} {lack}; "
        "restore that file, point metadata.log.dir at it, or set the zookeeper.connect that it had"
    )


def _check_layout(
    host: Host, directory: str, image: MetadataImage, brokers: Sequence[BrokerResources]
) -> None:
    """One broker keeps its logs in the data directory itself, and several in one each below it."""
    names = host.disk.list(directory)
    had = len(image.nodes)
    if had == 1 and meta_properties.FILE_NAME not in names and directory_name(2) in names:
        had = 2  # The others have been unregistered, and the logs are still laid out for them.
    was_alone = had == 1 or (meta_properties.FILE_NAME in names and directory_name(1) not in names)
    if (len(brokers) > 1 and was_alone) or (len(brokers) == 1 and had > 1):
        remedy = "leave out --brokers" if was_alone else f"use --brokers {had}"
        raise BrokerFailure(
            f"{directory} holds {'one broker' if was_alone else f'{had} brokers'}; "
            f"{remedy}, or choose another --data-dir"
        )
