const { CompressionTypes, Partitioners } = require("kafkajs");
const { toBytes } = require("./encoding");

const codecs = { none: CompressionTypes.None, gzip: CompressionTypes.GZIP };

function toMessage({ partition, timestamp, key, value, headers }) {
  const byName = {};
  for (const header of headers) {
    (byName[header.name] ??= []).push(toBytes(header.value));
  }
  return { partition, timestamp, key: toBytes(key), value: toBytes(value), headers: byName };
}

// When one broker refuses its part of a send, KafkaJS also repeats the parts that others have yet
// to answer, under new sequence numbers. No broker can tell those from new records.
function byPartition(records) {
  const partitions = [...new Set(records.map(({ partition }) => partition))];
  return partitions.map((number) => records.filter(({ partition }) => partition === number));
}

class Producer {
  async open(kafka, settings) {
    this.settings = settings;
    this.producer = kafka.producer({
      createPartitioner: Partitioners.DefaultPartitioner,
      idempotent: settings.idempotent,
      transactionalId: settings.transactional_id ?? undefined,
      transactionTimeout: settings.transaction_timeout_ms,
    });
    await this.producer.connect();
  }

  async send({ topic, records }) {
    const reports = [];
    for (const part of this.settings.idempotent ? byPartition(records) : [records]) {
      const sent = await (this.transaction ?? this.producer).send({
        topic,
        acks: this.settings.acks,
        compression: codecs[this.settings.compression],
        messages: part.map(toMessage),
      });
      reports.push(...sent);
    }
    const next = new Map(reports.map((report) => [report.partition, Number(report.baseOffset)]));
    return records.map(({ partition }) => {
      const offset = next.get(partition);
      next.set(partition, offset + 1);
      return offset;
    });
  }

  async begin() {
    this.transaction = await this.producer.transaction();
  }

  async sendOffset({ topic, offset }) {
    await this.transaction.sendOffsets({
      consumerGroupId: this.settings.consumer.group,
      topics: [{ topic, partitions: [{ partition: 0, offset: String(offset) }] }],
    });
  }

  async commit() {
    await this.transaction.commit();
  }

  async abort() {
    await this.transaction.abort();
  }

  async close() {
    await this.producer.disconnect();
  }
}

module.exports = { Producer };
