"""The driver for confluent-kafka, and so for librdkafka."""

import confluent_kafka as kafka
from confluent_kafka import admin

from compat_tests.drivers.python import bridge, group_protocol


def _connection(settings):
    return {
        "bootstrap.servers": settings.bootstrap,
        "client.id": settings.client_id,
        "reconnect.backoff.ms": settings.backoff_ms,
        "reconnect.backoff.max.ms": 10 * settings.backoff_ms,
        "retry.backoff.ms": settings.backoff_ms,
    }


class Producer:
    def __init__(self, settings):
        config = {
            **_connection(settings),
            "acks": settings.acks,
            "compression.type": settings.compression,
            "enable.idempotence": settings.idempotent,
        }
        if settings.transactional_id:
            # After it has bootstrapped anew, librdkafka can wait for ever on the group coordinator
            # that it knew before, when it next adds offsets to a transaction.
            config["metadata.recovery.strategy"] = "none"
            config["transactional.id"] = settings.transactional_id
            config["transaction.timeout.ms"] = settings.transaction_timeout_ms
        self._consumer = settings.consumer
        self._producer = kafka.Producer(config)
        if settings.idempotent:
            # Connecting first saves the half second between librdkafka's tries for a producer id.
            self._producer.list_topics()
        if settings.transactional_id:
            self._producer.init_transactions(30)

    def send(self, topic, records):
        reports = {}
        for index, record in enumerate(records):
            self._producer.produce(
                topic,
                partition=record["partition"],
                key=record["key"],
                value=record["value"],
                headers=bridge.header_pairs(record),
                timestamp=record["timestamp"],
                on_delivery=lambda _error, message, index=index: reports.update({index: message}),
            )
        self._producer.flush()
        for message in reports.values():
            if message.error():
                raise kafka.KafkaException(message.error())
        return [reports[index].offset() for index in range(len(records))]

    def begin(self):
        self._producer.begin_transaction()

    def send_offset(self, topic, offset):
        self._producer.send_offsets_to_transaction(
            [kafka.TopicPartition(topic, 0, offset)], self._consumer.group_metadata()
        )

    def commit(self):
        self._producer.commit_transaction()

    def abort(self):
        self._producer.abort_transaction()

    def close(self):
        del self._producer  # Its own close() repeats a fatal error that was reported already.


class Consumer(bridge.PolledConsumer):
    def __init__(self, settings):
        super().__init__()
        self._consumer = group_protocol.new_consumer(
            {
                **_connection(settings),
                "auto.offset.reset": "earliest",
                "check.crcs": True,
                "enable.auto.commit": False,
                "fetch.error.backoff.ms": settings.backoff_ms,
                "fetch.wait.max.ms": settings.fetch_wait_ms,
                # The library insists on a group, though it joins none to read what is assigned.
                "group.id": settings.group or settings.client_id,
                "group.instance.id": settings.instance_id,
                "heartbeat.interval.ms": settings.heartbeat_ms,
                "isolation.level": settings.isolation,
                "partition.assignment.strategy": (
                    "cooperative-sticky" if settings.cooperative else "range"
                ),
                "session.timeout.ms": settings.session_timeout_ms,
            },
            settings,
        )
        if settings.group:
            self._consumer.subscribe(
                [settings.topic],
                on_assign=lambda _, partitions: self.events.assigned(partitions),
                on_revoke=lambda _, partitions: self.events.revoked(partitions),
            )
        else:
            start = kafka.TopicPartition(settings.topic, settings.partition, settings.offset)
            self._consumer.assign([start])
        self.start_polling()

    def poll_once(self):
        message = self._consumer.poll(0.02)
        if message is None:
            return
        if message.error():
            raise kafka.KafkaException(message.error())
        place = message.partition(), message.offset(), message.timestamp()[1]
        self.events.record(*place, message.key(), message.value(), message.headers())

    def group_metadata(self):
        return self.between_polls(self._consumer.consumer_group_metadata)

    def commit(self):
        self.between_polls(lambda: self._consumer.commit(asynchronous=False))

    def close(self):
        self.stop_polling()
        self._consumer.close()


class Admin:
    def __init__(self, settings):
        self._admin = admin.AdminClient(_connection(settings))

    def create_topic(self, topic, partitions, configs):
        _only(self._admin.create_topics([admin.NewTopic(topic, partitions, config=configs)]))

    def delete_topic(self, topic):
        _only(self._admin.delete_topics([topic]))

    def topics(self):
        listed = self._admin.list_topics().topics
        return {name: len(topic.partitions) for name, topic in listed.items()}

    def grow_topic(self, topic, partitions):
        _only(self._admin.create_partitions([admin.NewPartitions(topic, partitions)]))

    def topic_configs(self, topic):
        entries = _only(self._admin.describe_configs([admin.ConfigResource("topic", topic)]))
        return {name: entry.value for name, entry in entries.items()}

    def set_topic_configs(self, topic, configs):
        entries = [
            admin.ConfigEntry(name, value, incremental_operation=admin.AlterConfigOpType.SET)
            for name, value in configs.items()
        ]
        resource = admin.ConfigResource("topic", topic, incremental_configs=entries)
        _only(self._admin.incremental_alter_configs([resource]))

    def offset_at(self, topic, partition, timestamp, isolation):
        spec = {
            bridge.EARLIEST: admin.OffsetSpec.earliest(),
            bridge.LATEST: admin.OffsetSpec.latest(),
        }.get(timestamp) or admin.OffsetSpec.for_timestamp(timestamp)
        asked = {kafka.TopicPartition(topic, partition): spec}
        level = kafka.IsolationLevel[isolation.upper()]
        return _only(self._admin.list_offsets(asked, isolation_level=level)).offset

    def delete_records(self, topic, offset):
        _only(self._admin.delete_records([kafka.TopicPartition(topic, 0, offset)]))

    def groups(self):
        return [group.group_id for group in self._admin.list_consumer_groups().result().valid]

    def describe_group(self, group):
        described = _only(self._admin.describe_consumer_groups([group]))
        client_ids = [member.client_id for member in described.members]
        return {"state": described.state.name, "client_ids": client_ids}

    def delete_group(self, group):
        _only(self._admin.delete_consumer_groups([group]))

    def group_offsets(self, group, topic):
        asked = [kafka.ConsumerGroupTopicPartitions(group)]
        found = _only(self._admin.list_consumer_group_offsets(asked)).topic_partitions
        return {each.partition: each.offset for each in found if each.topic == topic}

    def close(self):
        del self._admin


def _only(futures):
    (future,) = futures.values()
    return future.result()


def _error_code(error):
    if not isinstance(error, kafka.KafkaException):
        return None
    # librdkafka reports the two kinds of fencing under codes of its own.
    if error.args[0].code() == kafka.KafkaError._FENCED:
        return kafka.KafkaError.PRODUCER_FENCED
    if "Static consumer fenced" in error.args[0].str():
        return kafka.KafkaError.FENCED_INSTANCE_ID
    return error.args[0].code()


if __name__ == "__main__":
    bridge.serve({"producer": Producer, "consumer": Consumer, "admin": Admin}, _error_code)
