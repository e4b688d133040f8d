"""`/metrics`, as Prometheus's own parser reads it."""

from prometheus_client.parser import text_string_to_metric_families


def scrape(site):
    families = text_string_to_metric_families(site.request("GET", "/metrics").text)
    samples = [sample for family in families for sample in family.samples]
    assert all(sample.name.startswith("wirebroker_") for sample in samples)
    return lambda name, **labels: sum(
        sample.value
        for sample in samples
        if sample.name == f"wirebroker_{name}" and sample.labels == labels
    )


def test_requests_errors_latency_and_bytes_are_counted(site):
    topic, error, before = site.topic(), "NOT_ENOUGH_REPLICAS", scrape(site)
    site.post("faults", api="Produce", error=error, delay_ms=60, times=1, topic=topic)
    producer = site.producer()
    producer.list_topics(topic)
    producer.produce(topic, bytes(5000))
    assert producer.flush(30) == 0
    with site.consumer(topic) as consumer:
        consumer.subscribe([topic])
        assert consumer.poll(30).value() == bytes(5000)
    after = scrape(site)

    def growth(name, **labels):
        return after(name, api="Produce", **labels) - before(name, api="Produce", **labels)

    assert growth("requests_total") == growth("request_duration_seconds_bucket", le="+Inf") == 2
    assert growth("request_errors_total", error=error) == 1
    assert growth("request_duration_seconds_bucket", le="0.05") <= 1
    assert growth("request_duration_seconds_sum") >= 0.06
    stored = sum(file.stat().st_size for file in site.log_dir.glob(f"{topic}-0/*.log"))
    assert after("topic_in_bytes_total", topic=topic) == 2 * stored
    assert after("topic_out_bytes_total", topic=topic) == stored
    assert after("scrape_complete") == after("broker_up", broker="1") == 1


def test_a_name_stays_inside_its_label(site):
    topic, group = site.topic([{"value": "x"}] * 5), 'a"} 1\nforged{b="\\é'
    site.commit(group, topic, 2)
    assert scrape(site)("consumer_lag", group=group, topic=topic, partition="0") == 3
