"""Selects the logs for `log dump` and `log verify`, on a read-only disk."""

import argparse
import os

from wirebroker.host.disk import Disk, File
from wirebroker.host.real.disk import RealDisk, open_read_only
from wirebroker.log.offline.stored_log import NotALog, StoredLog, find_logs


class ReadOnlyDisk(RealDisk):
    def open(self, path: str, *, create: bool = False) -> File:
        return open_read_only(path)


def select_logs(disk: Disk, options: argparse.Namespace) -> list[StoredLog]:
    path = os.path.abspath(options.path).replace(os.sep, "/")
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
