"""The driver for kafka-python. Its producer and consumer also run on the 2.x releases."""

import re

import kafka
from kafka import errors
from kafka.admin import ConfigResource
from kafka.coordinator.assignors.range import RangePartitionAssignor

from compat_tests.drivers.python import bridge


def _connection(settings):
    return {
        "bootstrap_servers": settings.bootstrap,
        "client_id": settings.client_id,
        "reconnect_backoff_ms": settings.backoff_ms,
        "reconnect_backoff_max_ms": 10 * settings.backoff_ms,
        "retry_backoff_ms": settings.backoff_ms,
    }


def _assignor(cooperative):
    if not cooperative:
        return RangePartitionAssignor
    from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor

    return CooperativeStickyAssignor


class Producer:
    def __init__(self, settings):
        self._consumer = settings.consumer
        self._producer = kafka.KafkaProducer(
            **_connection(settings),
            acks=settings.acks,
            compression_type=None if settings.compression == "none" else settings.compression,
            enable_idempotence=settings.idempotent,
            linger_ms=5,
            transactional_id=settings.transactional_id,
            transaction_timeout_ms=settings.transaction_timeout_ms,
        )
        if settings.transactional_id:
            self._producer.init_transactions()

    def send(self, topic, records):
        sent = [
            self._producer.send(
                topic,
                partition=record["partition"],
                key=record["key"],
                value=record["value"],
                headers=bridge.header_pairs(record),
                timestamp_ms=record["timestamp"],
            )
            for record in records
        ]
        return [future.get().offset for future in sent]

    def begin(self):
        self._producer.begin_transaction()

    def send_offset(self, topic, offset):
        offsets = {kafka.TopicPartition(topic, 0): kafka.OffsetAndMetadata(offset, "", -1)}
        self._producer.send_offsets_to_transaction(offsets, self._consumer.group_metadata())

    def commit(self):
        self._producer.commit_transaction()

    def abort(self):
        self._producer.abort_transaction()

    def close(self):
        self._producer.close(timeout=5)


class Consumer(bridge.PolledConsumer, kafka.ConsumerRebalanceListener):
    def __init__(self, settings):
        super().__init__()
        self._consumer = kafka.KafkaConsumer(
            **_connection(settings),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=settings.fetch_wait_ms,
            group_id=settings.group,
            group_instance_id=settings.instance_id,
            heartbeat_interval_ms=settings.heartbeat_ms,
            isolation_level=settings.isolation,
            partition_assignment_strategy=[_assignor(settings.cooperative)],
            session_timeout_ms=settings.session_timeout_ms,
        )
        if settings.group:
            self._never_abandon_a_join()
            self._consumer.subscribe([settings.topic], listener=self)
        else:
            partition = kafka.TopicPartition(settings.topic, settings.partition)
            self._consumer.assign([partition])
            if settings.offset != bridge.EARLIEST:
                self._consumer.seek(partition, settings.offset)
        self.start_polling()

    def _never_abandon_a_join(self):
        # kafka-python 3.0 loses its assignment if a poll times out during a join that then ends
        # before the next poll. This gives our short polls the join of a long one.
        coordinator = self._consumer._coordinator
        join = coordinator.ensure_active_group
        coordinator.ensure_active_group = lambda timeout_ms=None: join()

    def on_partitions_assigned(self, assigned):
        self.events.assigned(assigned)

    def on_partitions_revoked(self, revoked):
        self.events.revoked(revoked)

    def poll_once(self):
        for records in self._consumer.poll(timeout_ms=20).values():
            for each in records:
                place = each.partition, each.offset, each.timestamp
                self.events.record(*place, each.key, each.value, each.headers)

    def group_metadata(self):
        if kafka.__version__.startswith("2."):
            return self._consumer.config["group_id"]
        return self.between_polls(self._consumer.group_metadata)

    def commit(self):
        self.between_polls(self._consumer.commit)

    def close(self):
        self.stop_polling()
        self._consumer.close()


class Admin:
    def __init__(self, settings):
        self._admin = kafka.KafkaAdminClient(**_connection(settings))

    def create_topic(self, topic, partitions, configs):
        self._admin.create_topics({topic: {"num_partitions": partitions, "configs": configs}})

    def delete_topic(self, topic):
        self._admin.delete_topics([topic])

    def topics(self):
        return {topic["name"]: len(topic["partitions"]) for topic in self._admin.describe_topics()}

    def grow_topic(self, topic, partitions):
        self._admin.create_partitions({topic: partitions})

    def topic_configs(self, topic):
        found = self._admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return {name: entry["value"] for name, entry in found["topic"][topic].items()}

    def set_topic_configs(self, topic, configs):
        resources = [ConfigResource("topic", topic, configs)]
        _check(self._admin.alter_configs(resources, raise_on_unknown=False)["topic"][topic])

    def offset_at(self, topic, partition, timestamp, isolation):
        asked = {kafka.TopicPartition(topic, partition): timestamp}
        level = kafka.IsolationLevel[isolation.upper()]
        (found,) = self._admin.list_partition_offsets(asked, level).values()
        return found.offset

    def delete_records(self, topic, offset):
        self._admin.delete_records({kafka.TopicPartition(topic, 0): offset})

    def groups(self):
        return [group["group_id"] for group in self._admin.list_groups()]

    def describe_group(self, group):
        described = self._admin.describe_groups([group])[group]
        client_ids = [member["client_id"] for member in described["members"]]
        return {"state": described["group_state"], "client_ids": client_ids}

    def delete_group(self, group):
        _check(self._admin.delete_groups([group])[group])

    def group_offsets(self, group, topic):
        found = self._admin.list_group_offsets(group)[group]
        return {key.partition: each.offset for key, each in found.items() if key.topic == topic}

    def delete_group_offset(self, group, topic, partition):
        asked = [kafka.TopicPartition(topic, partition)]
        (outcome,) = self._admin.delete_group_offsets(group, asked).values()
        if outcome is not errors.NoError:
            raise outcome()

    def close(self):
        self._admin.close()


def _check(outcome):
    """Raise the error that some admin calls return only as text."""
    if outcome != "OK":
        raise getattr(errors, re.search(r"\w+Error", outcome)[0])(outcome)


def _error_code(error):
    return getattr(error, "errno", None)


if __name__ == "__main__":
    bridge.serve({"producer": Producer, "consumer": Consumer, "admin": Admin}, _error_code)
