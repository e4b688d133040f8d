"""Spark's Kafka source and sink, with the usual options."""

from uuid import uuid4


def source(reader, kafka, **options):
    servers = {"kafka.bootstrap.servers": kafka.bootstrap_servers, "startingOffsets": "earliest"}
    return reader.format("kafka").options(**servers | options).load()


def to_memory(frame, name=None, **trigger):
    writer = frame.writeStream.format("memory").queryName(name or f"q{uuid4().hex}")
    return (writer.trigger(**trigger) if trigger else writer).start()


def values(spark, query):
    return sorted(bytes(row.value) for row in spark.table(query.name).collect())


def write(frame, kafka, topic):
    servers = {"kafka.bootstrap.servers": kafka.bootstrap_servers}
    frame.coalesce(1).write.format("kafka").options(topic=topic, **servers).save()
