"""How long a request that names thousands of topics holds up another client."""

import argparse
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.wire import Topic, Wire, batch_of, fetch_request, framed
from benchmarks.wire import produce_request as produce_to
from compat_tests.harness.brokers import Wirebroker
from wirebroker.metadata.image import TOPIC_RESOURCE
from wirebroker.protocol.messages import alter_partition_reassignments as reassign
from wirebroker.protocol.messages import (
    api_versions,
    create_partitions,
    create_topics,
    delete_topics,
    describe_configs,
    elect_leaders,
    fetch,
    list_offsets,
    metadata,
    produce,
)
from wirebroker.protocol.messages import incremental_alter_configs as alter
from wirebroker.protocol.schema import ApiRequest


def requests(names: list[Topic], replicas: int) -> Iterator[tuple[ApiRequest[Any], int]]:
    created = [create_topics.CreatableTopic(name, 1, replicas) for name in names]
    yield create_topics.Request(created, 60_000), 7
    yield metadata.Request([metadata.MetadataRequestTopic(name=name) for name in names]), 11
    batches = {0: batch_of(1)}
    written = [produce_to(name, batches).topic_data[0] for name in names]
    yield produce.Request(None, -1, 30_000, written), 12
    yield fetch.Request(topics=[fetch_request(name, 0).topics[0] for name in names]), 12
    latest = [list_offsets.ListOffsetsPartition(0, timestamp=-1)]
    listed = [list_offsets.ListOffsetsTopic(name, latest) for name in names]
    yield list_offsets.Request(-1, topics=listed), 7
    resources = [describe_configs.DescribeConfigsResource(TOPIC_RESOURCE, n, None) for n in names]
    yield describe_configs.Request(resources), 4
    edit = [alter.AlterableConfig("retention.ms", 0, "86400000")]
    yield alter.Request([alter.AlterConfigsResource(TOPIC_RESOURCE, n, edit) for n in names]), 1
    grown = [create_partitions.CreatePartitionsTopic(name, 2, None) for name in names]
    yield create_partitions.Request(grown, 60_000), 3
    in_order = [reassign.ReassignablePartition(0, list(range(1, replicas + 1)))]
    yield reassign.Request(topics=[reassign.ReassignableTopic(n, in_order) for n in names]), 0
    yield elect_leaders.Request(0, [elect_leaders.TopicPartitions(n, [0]) for n in names]), 2
    yield delete_topics.Request(topic_names=names, timeout_ms=60_000), 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, default=5000)
    parser.add_argument("--brokers", type=int, default=1, help="each has a replica of every topic")
    options = parser.parse_args()
    names = [Topic(f"topic-{number}") for number in range(options.topics)]
    ping = framed(api_versions.Request(), 0)
    print("| request | it takes | another client waits at most |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as directory,
        Wirebroker(Path(directory), brokers=options.brokers) as broker,
        Wire(broker.host, broker.port) as large,
        Wire(broker.host, broker.port) as other,
        ThreadPoolExecutor() as threads,
    ):
        for request, version in requests(names, options.brokers):
            frame, longest_s = framed(request, version), 0.0
            began = time.perf_counter()
            answered = threads.submit(large.pump, [frame])
            while not answered.done():
                sent = time.perf_counter()
                other.pump([ping])
                longest_s = max(longest_s, time.perf_counter() - sent)
                time.sleep(0.002)
            answered.result()
            taken_s = time.perf_counter() - began
            print(f"| {request.NAME} | {taken_s * 1000:.0f} ms | {longest_s * 1000:.0f} ms |")
        broker.kill()


if __name__ == "__main__":
    main()
