const { failure, toText } = require("./encoding");

class Consumer {
  events = [];
  owned = [];
  positions = new Map();

  async open(kafka, settings) {
    this.topic = settings.topic;
    // KafkaJS reads only in groups, so a lone reader gets a group to itself.
    this.group = settings.group ?? settings.client_id;
    this.consumer = kafka.consumer({
      groupId: this.group,
      heartbeatInterval: settings.heartbeat_ms,
      maxWaitTimeInMs: settings.fetch_wait_ms,
      // After a broker restart it joins as a new member, and waits this long for its old self.
      rebalanceTimeout: 4000,
      readUncommitted: settings.isolation === "read_uncommitted",
      sessionTimeout: settings.session_timeout_ms,
    });
    const { CRASH, GROUP_JOIN } = this.consumer.events;
    this.consumer.on(CRASH, ({ payload }) => this.crashed(payload, settings));
    this.consumer.on(GROUP_JOIN, ({ payload }) => this.joined(payload.memberAssignment));
    await this.consumer.connect();
    await this.consumer.subscribe({ topic: this.topic, fromBeginning: true });
    const running = this.run(settings);
    if (settings.offset >= 0) {
      const { topic, partition, offset } = settings;
      this.consumer.seek({ topic, partition, offset: String(offset) });
    }
    await running;
  }

  run(settings) {
    return this.consumer.run({
      autoCommit: false,
      eachMessage: async ({ partition, message }) => {
        if (settings.group || partition === settings.partition) {
          this.received(partition, message);
        }
      },
    });
  }

  async crashed({ error }, settings) {
    this.events.push(failure(error));
    // A Kafka that is starting lists no brokers for a moment, and KafkaJS then gives up.
    if (error.name === "KafkaJSNoBrokerAvailableError") {
      await this.consumer.connect();
      await this.run(settings);
    }
  }

  joined(assignment) {
    this.events.push({ revoked: this.owned });
    this.owned = assignment[this.topic] ?? [];
    this.events.push({ assigned: this.owned });
  }

  received(partition, message) {
    const headers = Object.entries(message.headers).flatMap(([name, values]) =>
      [values].flat().map((value) => ({ name, value: toText(value) })),
    );
    const offset = Number(message.offset);
    const place = { partition, offset, timestamp: Number(message.timestamp) };
    const content = { key: toText(message.key), value: toText(message.value), headers };
    this.positions.set(partition, offset + 1);
    this.events.push({ record: { ...place, ...content } });
  }

  async poll() {
    return this.events.splice(0);
  }

  async commit() {
    const { topic } = this;
    await this.consumer.commitOffsets(
      [...this.positions].map(([partition, next]) => ({ topic, partition, offset: String(next) })),
    );
  }

  async close() {
    await this.consumer.disconnect();
  }
}

module.exports = { Consumer };
