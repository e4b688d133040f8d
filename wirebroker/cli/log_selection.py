"""What both log commands start from: a disk that cannot write, and the logs that were asked for."""

import argparse
import os

from wirebroker.host.disk import Disk
from wirebroker.log.offline.stored import NotALog, StoredLog, find_logs
from wirebroker.server.real_disk import RealDisk, RealFile


class ReadOnlyDisk(RealDisk):
    def open(self, path: str, *, create: bool = False) -> RealFile:
        # Without O_NONBLOCK, opening a named pipe would wait for ever.
        return RealFile(os.open(path, os.O_RDONLY | os.O_NONBLOCK))


def select_logs(disk: Disk, options: argparse.Namespace) -> list[StoredLog]:
    path = os.path.abspath(options.path)
    logs, topic, index = find_logs(disk, path), options.topic, options.partition
    if topic is None and index is None:
        return logs
    chosen = [
        log
        for log in logs
        if log.partition
        and topic in (None, log.partition.topic)
        and index in (None, log.partition.partition)
    ]
    if not chosen:
        filters = ("topic", topic), ("partition", index)
        wanted = ", ".join(f"{name} {value}" for name, value in filters if value is not None)
        raise NotALog(f"{path} has no log of {wanted}; a partition has none until its first write")
    return chosen
