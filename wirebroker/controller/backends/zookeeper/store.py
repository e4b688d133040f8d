"""The metadata store of one controller epoch.

Every write checks the version of /controller_epoch, so a controller is fenced as soon as another
has been elected.
"""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from wirebroker.controller.backends.backend import (
    ControllerFenced,
    RegistrationRefused,
    StoreFailed,
)
from wirebroker.controller.backends.zookeeper import write_plan, znodes
from wirebroker.controller.backends.zookeeper.connection import (
    ConnectionLost,
    MultiConflict,
    Op,
    OpType,
    ZooKeeperConnection,
)
from wirebroker.controller.backends.zookeeper.tree_reader import TreeReader
from wirebroker.metadata.image import MetadataImage, MetadataRecord

logger = logging.getLogger("wirebroker.controller")


class ZooKeeperStore:
    def __init__(
        self, connection: ZooKeeperConnection, controller_epoch: int, epoch_version: int
    ) -> None:
        self._connection = connection
        self._chroot = connection.address.chroot
        self._controller_epoch = controller_epoch
        self._fence = Op(OpType.CHECK, znodes.CONTROLLER_EPOCH, version=epoch_version)
        self._image = MetadataImage()
        self._paths: set[str] = set()

    async def load(self) -> MetadataImage:
        """Read the image, and clean up after any interrupted commit of an earlier controller."""
        reader = TreeReader(self._connection)
        with self._as_store_errors():
            image = await reader.read_image(self._controller_epoch << 32)
            await self._write([])  # Still the controller, so nobody wrote during the read.
            if reader.unreadable:
                raise StoreFailed(
                    f"{self._chroot}{reader.unreadable[0]} in ZooKeeper is missing or unreadable; "
                    "restore it from a backup"
                )
            repairs = [
                operation
                for operation in map(write_plan.set_topic_znode, reader.outdated)
                if write_plan.size_of(operation, self._chroot) <= write_plan.MAX_WRITE_BYTES
            ]
            if repairs := repairs + await self._deletions(reader.orphans):
                await self._write(repairs)
        self._image, self._paths = image, reader.paths
        return image

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        plan = write_plan.WritePlan(self._image, self._paths, self._controller_epoch)
        plan.add(image, changes)
        write_plan.check_sizes(plan.operations, self._chroot)
        with self._as_store_errors():
            await self._write(plan.operations)
            if cleanup := plan.cleanup:
                await self._write(cleanup)
        self._image, self._paths = image, plan.paths

    async def _write(self, operations: Sequence[Op]) -> None:
        # One multi at a time: if they were pipelined, one could be applied after an earlier one had
        # failed.
        for multi in write_plan.split_into_multis(operations, self._chroot):
            await self._connection.write([self._fence, *multi])

    async def _deletions(self, roots: list[str]) -> list[Op]:
        paths, level = [], roots
        while level:
            paths += level
            listed = zip(level, await self._connection.children(level), strict=True)
            level = [f"{parent}/{name}" for parent, names in listed for name in names]
        return [Op(OpType.DELETE, path) for path in reversed(paths)]

    @contextmanager
    def _as_store_errors(self) -> Iterator[None]:
        try:
            yield
        except ConnectionLost as error:
            raise ControllerFenced(str(error)) from None
        except MultiConflict as conflict:
            if conflict.operation == self._fence:
                raise ControllerFenced("Another broker has become the controller.") from None
            logger.warning("Something else has written to ZooKeeper (%s)", conflict)
            raise ControllerFenced("The metadata in ZooKeeper has to be read again.") from None
        except RegistrationRefused as error:
            raise StoreFailed(str(error)) from None
