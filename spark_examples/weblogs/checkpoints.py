"""Reads Spark's own record of a streaming query's batches."""

import json

from spark_examples.weblogs.storage import Storage


def last_batch_in(storage: Storage, directory: str) -> int:
    """Of files that are named by batch. -1 if there are none."""
    numbers = (file.name.partition(".")[0] for file in storage.find(f"{directory}/[0-9]*"))
    return max(map(int, numbers), default=-1)


def offsets_after(storage: Storage, checkpoint: str, batch: int) -> dict[int, int]:
    """By partition. They are the last line of the batch's file."""
    if batch < 0:
        return {}
    last_line = storage.read(f"{checkpoint}/offsets/{batch}").splitlines()[-1]
    (by_partition,) = json.loads(last_line).values()
    return {int(partition): offset for partition, offset in by_partition.items()}
