"""The cluster id in ZooKeeper: whether the tree is empty, a wirebroker's, or another system's."""

from contextlib import suppress

from wirebroker.controller.backends.backend import RegistrationRefused
from wirebroker.controller.backends.zookeeper import znodes
from wirebroker.controller.backends.zookeeper.connection import (
    MultiConflict,
    Op,
    OpType,
    ZooKeeperConnection,
)

_RESERVED_PATHS = (*znodes.initial_znodes(""), znodes.CONTROLLER, znodes.PRODUCER_IDS)


async def read_cluster_id(connection: ZooKeeperConnection) -> str | None:
    """None if no cluster has been bootstrapped here."""
    address = connection.address
    (names,) = await connection.children(["/"])
    taken = [path for name in names if (path := f"/{name}") in _RESERVED_PATHS]
    if not taken:
        return None
    if znodes.FORMAT_MARKER not in taken:
        raise RegistrationRefused(
            f"ZooKeeper at {address} holds {taken[0]} of an Apache Kafka cluster, or of something "
            "else that is not wirebroker; add a separate chroot to zookeeper.connect"
        )
    marker, identity = await connection.read([znodes.FORMAT_MARKER, znodes.CLUSTER_ID])
    try:
        found = znodes.decode_format(marker.data if marker else b"")
        if found > znodes.FORMAT:
            raise RegistrationRefused(
                f"ZooKeeper at {address} holds a cluster in format {found}, and this wirebroker "
                f"reads format {znodes.FORMAT}; upgrade it"
            )
        return znodes.decode_cluster_id(identity.data if identity else b"")
    except znodes.DECODE_ERRORS:
        raise RegistrationRefused(
            f"{znodes.FORMAT_MARKER} or {znodes.CLUSTER_ID} in ZooKeeper at {address} is missing "
            "or unreadable; restore it from a backup, or choose another chroot in zookeeper.connect"
        ) from None


async def bootstrap_cluster(connection: ZooKeeperConnection, cluster_id: str) -> None:
    """Create the initial znodes in one multi. If another broker was first, its cluster id wins."""
    await connection.make_chroot()
    nodes = znodes.initial_znodes(cluster_id)
    with suppress(MultiConflict):
        await connection.write([Op(OpType.CREATE, *node) for node in nodes.items()])
