"""Batches built and read by kafka-python, so that our own code is not its own judge."""

import time

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords


def batch(
    *values, keys=None, timestamps=None, codec=0, producer=None, sequence=0, transactional=False
):
    """`producer` is an id and an epoch."""
    producer_id, epoch = producer or (-1, -1)
    builder = DefaultRecordBatchBuilder(
        2, codec, transactional, producer_id, epoch, sequence if producer else -1, 2**31 - 1
    )
    for offset, value in enumerate(values):
        timestamp = timestamps[offset] if timestamps else int(time.time() * 1000)
        builder.append(offset, timestamp, keys[offset] if keys else None, value, [])
    return bytes(builder.build())


def batches_in(data):
    records = MemoryRecords(bytes(data))
    while (each := records.next_batch()) is not None:
        assert each.validate_crc()
        yield each


def values_in(data):
    """By offset, without the markers."""
    return {
        record.offset: record.value
        for each in batches_in(data)
        if not each.is_control_batch
        for record in each
    }
