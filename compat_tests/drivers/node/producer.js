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
    const reports = await (this.transaction ?? this.producer).send({
      topic,
      acks: this.settings.acks,
      compression: codecs[this.settings.compression],
      messages: records.map(toMessage),
    });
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
