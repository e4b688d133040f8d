"""What differs in librdkafka for a consumer whose partitions the broker assigns (KIP-848)."""

import confluent_kafka as kafka

_CLASSIC_ONLY = ("heartbeat.interval.ms", "partition.assignment.strategy", "session.timeout.ms")


def new_consumer(config, settings):
    if getattr(settings, "broker_assigns", False):
        config = {name: value for name, value in config.items() if name not in _CLASSIC_ONLY}
        config["group.protocol"] = "consumer"
    return kafka.Consumer(config)
