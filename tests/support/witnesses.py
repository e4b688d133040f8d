"""confluent-kafka, as the judge of our own client and commands."""

import confluent_kafka
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from compat_tests.clients.client import unique
from compat_tests.harness.waiting import assert_becomes, settled

_QUICK = {"retry.backoff.ms": 10, "log_level": 2}


class Librdkafka:
    def __init__(self, bootstrap):
        self._settings = {"bootstrap.servers": bootstrap, **_QUICK}
        self.admin = AdminClient(self._settings)

    def new_topic(self, partitions=1, config=None):
        name = unique("topic")
        self.admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result()
        settled(lambda: self.partitions(name))
        return name

    def partitions(self, topic):
        """How many; 0 if there is no such topic."""
        found = self.admin.list_topics(timeout=30).topics.get(topic)
        return len(found.partitions) if found else 0

    def setting(self, topic, name):
        [future] = self.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return future.result()[name].value

    def producer(self, **settings):
        return confluent_kafka.Producer(self._settings | _dotted(settings))

    def transactional(self, name=None):
        producer = self.producer(transactional_id=name or unique("transaction"))
        producer.init_transactions()
        return producer

    def write(self, topic, *values, producer=None, **fields):
        producer = self.producer() if producer is None else producer
        producer.list_topics(topic)
        for value in values:
            producer.produce(topic, value, **fields)
        assert producer.flush(30) == 0

    def consumer(self, group, **settings):
        usual = {"group.id": group, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        return confluent_kafka.Consumer(self._settings | usual | _dotted(settings))

    def commit(self, group, topic, offsets):
        consumer = self.consumer(group)
        places = [TopicPartition(topic, *each) for each in offsets.items()]

        def failure():  # Kafka refuses the first commits while it loads its offsets topic.
            try:
                consumer.commit(offsets=places, asynchronous=False)
            except confluent_kafka.KafkaException as error:
                return error

        assert_becomes(failure, None)
        consumer.close()

    def read(self, topic):
        """Every committed message, by partition and then offset."""
        consumer = self.consumer("witness", enable_partition_eof=True, check_crcs=True)
        left, messages = set(range(self.partitions(topic))), []
        consumer.assign([TopicPartition(topic, i, confluent_kafka.OFFSET_BEGINNING) for i in left])
        while left:
            message = consumer.poll(30)
            if message.error():
                assert message.error().code() == confluent_kafka.KafkaError._PARTITION_EOF
                left.discard(message.partition())
            else:
                messages.append(message)
        consumer.close()
        return sorted(messages, key=lambda each: (each.partition(), each.offset()))

    def values(self, topic):
        return [each.value() for each in self.read(topic)]


def _dotted(settings):
    return {name.replace("_", "."): value for name, value in settings.items()}
