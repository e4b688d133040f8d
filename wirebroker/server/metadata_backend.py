"""Opens the configured metadata backend, and checks that it matches the log directories."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager

from wirebroker.config.per_broker import directory_name
from wirebroker.config.views import NodeSettings, ZooKeeperSettings
from wirebroker.controller.backends.backend import MetadataBackend
from wirebroker.controller.backends.embedded import sqlite_store
from wirebroker.controller.backends.embedded.backend import EmbeddedBackend, bootstrap_cluster
from wirebroker.host.machine import Host
from wirebroker.log import meta_properties
from wirebroker.metadata.image import MetadataImage
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.resources import BrokerResources
from wirebroker.server.storage import as_broker_failure

logger = logging.getLogger("wirebroker.server")


@asynccontextmanager
async def open_backend(
    host: Host, brokers: Sequence[BrokerResources]
) -> AsyncIterator[MetadataBackend]:
    first = brokers[0]
    configured_id = first.settings.view(NodeSettings).cluster_id
    formatted = {d.path: d.cluster_id for each in brokers for d in each.directories if d.cluster_id}
    if first.metadata_path is None:
        from wirebroker.controller.backends.zookeeper import backend as zookeeper

        settings, known = (
            first.settings.view(ZooKeeperSettings),
            next(iter(formatted.items()), None),
        )
        async with zookeeper.open_backend(settings, host, host.random, known) as backend:
            if not formatted:  # Otherwise a new directory could be given the id of a live broker's.
                await backend.await_free_broker_id(first.settings.view(NodeSettings).node_id)
            _warn_if_cluster_id_differs(configured_id, backend.cluster_id)
            yield backend
    else:
        with ExitStack() as cleanup:
            with as_broker_failure(first.metadata_path):
                store = _open_store(host, first.metadata_path, list(formatted))
                cleanup.callback(store.close)
                image = await store.load()
                _check_layout(host, first.metadata_path, image, brokers)
                if formatted and not image.cluster_id:
                    raise _missing_metadata_error(
                        next(iter(formatted)), first.metadata_path, "has no cluster id"
                    )
                if not image.cluster_id:
                    image = await bootstrap_cluster(host, store, image, configured_id)
            _warn_if_cluster_id_differs(configured_id, image.cluster_id)
            yield EmbeddedBackend(store, image, initial_brokers=len(brokers))


def _warn_if_cluster_id_differs(configured: str | None, actual: str) -> None:
    if configured not in (None, actual):
        logger.warning(
            "cluster.id is %s, but the cluster keeps its first id, %s", configured, actual
        )


def _open_store(host: Host, directory: str, formatted: Sequence[str]) -> sqlite_store.SqliteStore:
    path = f"{directory}/{sqlite_store.FILE_NAME}"
    try:
        host.disk.size(path)
    except FileNotFoundError:
        for other in formatted:
            if sqlite_store.FILE_NAME in host.disk.list(other):
                raise BrokerFailure(
                    f"the metadata is in {other}, not in {directory}; "
                    "put that directory first in log.dirs, or point metadata.log.dir at it"
                ) from None
        if formatted:
            raise _missing_metadata_error(formatted[0], directory, "is missing") from None
        host.disk.make_directory(directory)
    return sqlite_store.SqliteStore(host, path)


def _missing_metadata_error(log_dir: str, directory: str, problem: str) -> BrokerFailure:
    return BrokerFailure(
        f"{log_dir} holds a cluster's logs, but {directory}/{sqlite_store.FILE_NAME} {problem}; "
        "restore that file, point metadata.log.dir at it, or set the zookeeper.connect that it had"
    )


def _check_layout(
    host: Host, directory: str, image: MetadataImage, brokers: Sequence[BrokerResources]
) -> None:
    """Check --brokers against the layout: one broker uses the data directory itself.

    Several brokers use one subdirectory each.
    """
    names = host.disk.list(directory)
    previous_count = len(image.nodes)
    if (
        previous_count == 1
        and meta_properties.FILE_NAME not in names
        and directory_name(2) in names
    ):
        previous_count = 2  # The others were unregistered, but the layout is still multi-broker.
    was_single = previous_count == 1 or (
        meta_properties.FILE_NAME in names and directory_name(1) not in names
    )
    if (len(brokers) > 1 and was_single) or (len(brokers) == 1 and previous_count > 1):
        remedy = "leave out --brokers" if was_single else f"use --brokers {previous_count}"
        raise BrokerFailure(
            f"{directory} holds {'one broker' if was_single else f'{previous_count} brokers'}; "
            f"{remedy}, or choose another --data-dir"
        )
