"""The driver for aiokafka. Its event loop runs in a thread beside the request loop."""

import asyncio
import contextlib
import functools
import threading

import aiokafka
from aiokafka import admin, errors
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType

from compat_tests.drivers.python import bridge

_LOOP = asyncio.new_event_loop()
_PRODUCER_FENCED = 90


def blocking(method):
    @functools.wraps(method)
    def call(*args, **kwargs):
        return asyncio.run_coroutine_threadsafe(method(*args, **kwargs), _LOOP).result()

    return call


def _connection(settings):
    return {
        "bootstrap_servers": settings.bootstrap,
        "client_id": settings.client_id,
        "retry_backoff_ms": settings.backoff_ms,
    }


class Producer:
    @blocking
    async def __init__(self, settings):
        self._consumer = settings.consumer
        self._producer = aiokafka.AIOKafkaProducer(
            **_connection(settings),
            acks=settings.acks,
            compression_type=None if settings.compression == "none" else settings.compression,
            enable_idempotence=settings.idempotent,
            transactional_id=settings.transactional_id,
            transaction_timeout_ms=settings.transaction_timeout_ms,
        )
        await self._producer.start()

    @blocking
    async def send(self, topic, records):
        sent = [
            await self._producer.send(
                topic,
                partition=record["partition"],
                key=record["key"],
                value=record["value"],
                headers=bridge.header_pairs(record),
                timestamp_ms=record["timestamp"],
            )
            for record in records
        ]
        return [report and report.offset for report in await asyncio.gather(*sent)]

    @blocking
    async def begin(self):
        await self._producer.begin_transaction()

    @blocking
    async def send_offset(self, topic, offset):
        offsets = {aiokafka.TopicPartition(topic, 0): offset}
        await self._producer.send_offsets_to_transaction(offsets, self._consumer.group)

    @blocking
    async def commit(self):
        await self._producer.commit_transaction()

    @blocking
    async def abort(self):
        await self._producer.abort_transaction()

    @blocking
    async def close(self):
        await self._producer.stop()


class Consumer(aiokafka.ConsumerRebalanceListener):
    @blocking
    async def __init__(self, settings):
        self.group = settings.group
        self._events = bridge.Events()
        self._consumer = aiokafka.AIOKafkaConsumer(
            **_connection(settings),
            auto_offset_reset="earliest",
            enable_auto_commit=False,
            fetch_max_wait_ms=settings.fetch_wait_ms,
            group_id=settings.group,
            group_instance_id=settings.instance_id,
            heartbeat_interval_ms=settings.heartbeat_ms,
            isolation_level=settings.isolation,
            session_timeout_ms=settings.session_timeout_ms,
        )
        if settings.group:
            self._consumer.subscribe([settings.topic], listener=self)
        else:
            partition = aiokafka.TopicPartition(settings.topic, settings.partition)
            self._consumer.assign([partition])
        await self._consumer.start()
        if not settings.group and settings.offset != bridge.EARLIEST:
            self._consumer.seek(partition, settings.offset)
        self._reading = asyncio.create_task(self._read())

    def on_partitions_assigned(self, assigned):
        self._events.assigned(assigned)

    def on_partitions_revoked(self, revoked):
        self._events.revoked(revoked)

    async def _read(self):
        while True:
            try:
                each = await self._consumer.getone()
            except errors.KafkaError as error:
                self._events.error(error)
                await asyncio.sleep(0.05)
            else:
                place = each.partition, each.offset, each.timestamp
                self._events.record(*place, each.key, each.value, each.headers)

    def poll(self):
        return self._events.drain()

    @blocking
    async def commit(self):
        await self._consumer.commit()

    @blocking
    async def close(self):
        self._reading.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self._reading
        await self._consumer.stop()


class Admin:
    @blocking
    async def __init__(self, settings):
        self._connection = _connection(settings)
        self._admin = admin.AIOKafkaAdminClient(**self._connection)
        await self._admin.start()

    @blocking
    async def create_topic(self, topic, partitions, configs):
        new_topic = admin.NewTopic(topic, partitions, 1, topic_configs=configs)
        new_topic.replication_factor = -1  # The broker's default, which the constructor refuses.
        reply = await self._admin.create_topics([new_topic])
        _check(reply.topic_errors[0][1])

    @blocking
    async def delete_topic(self, topic):
        reply = await self._admin.delete_topics([topic])
        _check(reply.topic_error_codes[0][1])

    @blocking
    async def topics(self):
        described = await self._admin.describe_topics()
        return {topic["topic"]: len(topic["partitions"]) for topic in described}

    @blocking
    async def grow_topic(self, topic, partitions):
        await self._admin.create_partitions({topic: admin.NewPartitions(partitions)})

    @blocking
    async def topic_configs(self, topic):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic)
        (reply,) = await self._admin.describe_configs([resource])
        code, *_, entries = reply.resources[0]
        _check(code)
        return {name: value for name, value, *_ in entries}

    @blocking
    async def set_topic_configs(self, topic, configs):
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, configs)
        (reply,) = await self._admin.alter_configs([resource])
        _check(reply.resources[0][0])

    @blocking
    async def offset_at(self, topic, partition, timestamp, isolation):
        asked = aiokafka.TopicPartition(topic, partition)
        async with aiokafka.AIOKafkaConsumer(
            **self._connection, isolation_level=isolation
        ) as asker:
            if timestamp == bridge.EARLIEST:
                return (await asker.beginning_offsets([asked]))[asked]
            if timestamp == bridge.LATEST:
                return (await asker.end_offsets([asked]))[asked]
            found = (await asker.offsets_for_times({asked: timestamp}))[asked]
            return found.offset if found else bridge.NO_OFFSET

    @blocking
    async def delete_records(self, topic, offset):
        asked = {aiokafka.TopicPartition(topic, 0): admin.RecordsToDelete(offset)}
        await self._admin.delete_records(asked)

    @blocking
    async def groups(self):
        return [group for group, *_ in await self._admin.list_consumer_groups()]

    @blocking
    async def describe_group(self, group):
        (reply,) = await self._admin.describe_consumer_groups([group])
        code, _group, state, _type, _protocol, members, *_ = reply.groups[0]
        _check(code)
        return {"state": state, "client_ids": [member[1] for member in members]}

    @blocking
    async def group_offsets(self, group, topic):
        found = await self._admin.list_consumer_group_offsets(group)
        return {key.partition: each.offset for key, each in found.items() if key.topic == topic}

    @blocking
    async def close(self):
        await self._admin.close()


def _check(code):
    if code:
        raise errors.for_code(code)()


def _error_code(error):
    if isinstance(error, errors.ProducerFenced):
        return _PRODUCER_FENCED
    return getattr(error, "errno", None)


if __name__ == "__main__":
    threading.Thread(target=_LOOP.run_forever, daemon=True).start()
    bridge.serve({"producer": Producer, "consumer": Consumer, "admin": Admin}, _error_code)
