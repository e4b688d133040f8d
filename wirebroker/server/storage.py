"""Opening a broker's directories and its embedded metadata store, and checking that they match."""

from collections.abc import Sequence
from contextlib import ExitStack

from wirebroker.cluster import membership, sqlite_store
from wirebroker.cluster.controller import Controller
from wirebroker.config.views import NodeSettings
from wirebroker.host.machine import Host
from wirebroker.log.directory import LogDirectory, UnusableDirectory
from wirebroker.log.open_files import OpenFiles
from wirebroker.log.steps import run_now
from wirebroker.protocol.errors import ApiError
from wirebroker.server.failure import BrokerFailure

_MAX_CACHED_FILES = 4096


async def open_storage(
    host: Host, settings: NodeSettings, cleanup: ExitStack
) -> tuple[Sequence[LogDirectory], Controller]:
    try:
        directories = _lock_directories(host, settings, cleanup)
        controller = await _load_controller(host, settings, directories, cleanup)
        for directory in directories:
            run_now(directory.claim(controller.image.cluster_id, settings.node_id))
    except UnusableDirectory as error:
        raise BrokerFailure(str(error)) from None
    except ApiError as error:
        raise BrokerFailure(f"{error.message}; make room on that disk") from None
    except OSError as error:
        place = error.filename or ", ".join(settings.log_dirs)
        raise BrokerFailure(
            f"cannot use {place} ({error.strerror}); mend that, or choose another --data-dir"
        ) from None
    return directories, controller


def _lock_directories(host: Host, settings: NodeSettings, cleanup: ExitStack) -> list[LogDirectory]:
    # The cache may pin as many files again, which leaves three quarters of the limit for sockets.
    files = OpenFiles(host.disk, min(max(host.descriptor_limit // 8, 1), _MAX_CACHED_FILES))
    directories = []
    for path in settings.log_dirs:
        directories.append(LogDirectory(host.disk, files, path, host.random))
        cleanup.callback(directories[-1].release)
    return directories


async def _load_controller(
    host: Host, settings: NodeSettings, directories: Sequence[LogDirectory], cleanup: ExitStack
) -> Controller:
    host.disk.make_directory(settings.metadata_log_dir)
    path = f"{settings.metadata_log_dir}/{sqlite_store.FILE_NAME}"
    store = sqlite_store.SqliteStore(host, path)
    cleanup.callback(store.close)
    controller = Controller(store, host.random)
    await controller.load()
    used = [directory.path for directory in directories if directory.cluster_id]
    if used and not controller.image.cluster_id:
        raise BrokerFailure(
            f"{used[0]} holds a cluster's logs, but {path} knows of no cluster; "
            "restore that file, or point metadata.log.dir at it"
        )
    await controller.decide(membership.found_cluster)
    return controller
