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
from wirebroker.protocol.messages import (
    api_versions,
    create_topics,
    delete_topics,
    describe_configs,
    fetch,
    list_offsets,
    metadata,
    produce,
)
from wirebroker.protocol.schema import ApiRequest


def requests(names: list[Topic]) -> Iterator[tuple[ApiRequest[Any], int]]:
    created = [create_topics.CreatableTopic(name, 1, 1) for name in names]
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
    yield delete_topics.Request(topic_names=names, timeout_ms=60_000), 5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topics", type=int, default=5000)
    names = [Topic(f"topic-{number}") for number in range(parser.parse_args().topics)]
    ping = framed(api_versions.Request(), 0)
    print("| request | it takes | another client waits at most |\n|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as directory,
        Wirebroker(Path(directory)) as broker,
        Wire(broker.host, broker.port) as large,
        Wire(broker.host, broker.port) as other,
        ThreadPoolExecutor() as threads,
    ):
        for request, version in requests(names):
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
