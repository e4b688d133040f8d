"""`/metrics`. The brokers keep plain totals, which become Prometheus's only when it asks."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

import trio
from prometheus_client import CollectorRegistry, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from wirebroker.client.models import Group, Topic
from wirebroker.devtools.control.controls import Controls
from wirebroker.devtools.control.request_log import LATENCY_BOUNDS_S, RequestLog
from wirebroker.protocol.errors import ApiError

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_TIMEOUT_S = 3  # For each of two queries. Prometheus gives a scrape 10 s unless told otherwise.


class _Scrape(Collector):
    def __init__(self, families: Sequence[Metric]) -> None:
        self._families = families

    def collect(self) -> Sequence[Metric]:
        return self._families


async def scrape(controls: Controls) -> bytes:
    """Gauges that need an unavailable broker are left out."""
    topics = groups = None
    if controls.is_ready:
        with trio.move_on_after(_TIMEOUT_S), suppress(ApiError):
            topics = await controls.client.topics()
        with trio.move_on_after(_TIMEOUT_S), suppress(ApiError):
            groups = await controls.client.groups()
    up = GaugeMetricFamily("wirebroker_broker_up", "0 if stopped or cut off.", labels=["broker"])
    for broker in controls.brokers.statuses():
        up.add_metric([str(broker.id)], broker.state == "running")
    is_complete = topics is not None and groups is not None
    families = [
        up,
        GaugeMetricFamily(
            "wirebroker_scrape_complete", "0 if some gauges are left out.", is_complete
        ),
        *_request_metrics(controls.request_log),
        *_byte_metrics(controls.request_log),
        *(() if topics is None else _partition_metrics(topics)),
        *(() if groups is None else _group_metrics(groups)),
    ]
    registry = CollectorRegistry()
    registry.register(_Scrape(families))
    return generate_latest(registry)


def _request_metrics(request_log: RequestLog) -> Iterator[Metric]:
    requests = CounterMetricFamily("wirebroker_requests", "Clients' requests.", labels=["api"])
    errors = CounterMetricFamily(
        "wirebroker_request_errors", "Requests whose reply had this error.", labels=["api", "error"]
    )
    latency = HistogramMetricFamily(
        "wirebroker_request_duration_seconds", "Time to a reply, waits included.", labels=["api"]
    )
    bounds = [*map(floatToGoString, LATENCY_BOUNDS_S), "+Inf"]
    for api, totals in sorted(request_log.by_api.items()):
        requests.add_metric([api], totals.requests)
        for error, count in sorted(totals.errors.items()):
            errors.add_metric([api, error], count)
        buckets = list(zip(bounds, accumulate(totals.latencies), strict=True))
        latency.add_metric([api], buckets, totals.seconds)
    yield from (requests, errors, latency)


def _byte_metrics(request_log: RequestLog) -> Iterator[Metric]:
    bytes_in = CounterMetricFamily(
        "wirebroker_topic_in_bytes", "Produced, whether accepted or not.", labels=["topic"]
    )
    bytes_out = CounterMetricFamily(
        "wirebroker_topic_out_bytes", "Fetched by clients.", labels=["topic"]
    )
    for topic, totals in sorted(request_log.by_topic.items()):
        bytes_in.add_metric([topic], totals.bytes_in)
        bytes_out.add_metric([topic], totals.bytes_out)
    yield from (bytes_in, bytes_out)


def _partition_metrics(topics: Sequence[Topic]) -> Iterator[Metric]:
    partitions = [partition for topic in topics for partition in topic.partitions]
    under_replicated = sum(len(each.isr) < len(each.replicas) for each in partitions)
    offline = sum(each.leader is None for each in partitions)
    yield GaugeMetricFamily("wirebroker_partitions", "All, internal ones too.", len(partitions))
    yield GaugeMetricFamily(
        "wirebroker_under_replicated_partitions",
        "Those with a replica out of sync.",
        under_replicated,
    )
    yield GaugeMetricFamily("wirebroker_offline_partitions", "Those without a leader.", offline)


def _group_metrics(groups: Sequence[Group]) -> Iterator[Metric]:
    lag = GaugeMetricFamily(
        "wirebroker_consumer_lag",
        "Offsets from a group's commit to the partition's end.",
        labels=["group", "topic", "partition"],
    )
    for group in groups:
        for each in group.offsets:
            if each.lag is not None:
                lag.add_metric([group.id, each.topic, str(each.partition)], each.lag)
    yield lag
