"""The store of one term of office. Each write checks that no controller has been elected since."""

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
        """Also clears away what earlier controllers left half done."""
        survey = TreeReader(self._connection)
        with self._as_store_errors():
            image = await survey.take(self._controller_epoch << 32)
            await self._write([])  # Still in office, so nobody wrote while it read.
            if survey.damaged:
                raise StoreFailed(
                    f"{self._chroot}{survey.damaged[0]} in ZooKeeper is missing or unreadable; "
                    "restore it from a backup"
                )
            repairs = [
                operation
                for operation in map(write_plan.heading, survey.outdated)
                if write_plan.size_of(operation, self._chroot) <= write_plan.MAX_WRITE_BYTES
            ]
            if repairs := repairs + await self._deletions(survey.debris):
                await self._write(repairs)
        self._image, self._paths = image, survey.paths
        return image

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        planned = write_plan.WritePlan(self._image, self._paths, self._controller_epoch)
        planned.add(image, changes)
        write_plan.check_sizes(planned.operations, self._chroot)
        with self._as_store_errors():
            await self._write(planned.operations)
            if clearing := planned.clearing:
                await self._write(clearing)
        self._image, self._paths = image, planned.paths

    async def _write(self, operations: Sequence[Op]) -> None:
        # One at a time: were they pipelined, one might be kept after an earlier one had failed.
        for multi in write_plan.multis(operations, self._chroot):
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
        except RegistrationRefused as refusal:
            raise StoreFailed(str(refusal)) from None
