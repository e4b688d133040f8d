// The application under test: it places orders, and bills each one.
"use strict";

const { Kafka, Partitioners, logLevel } = require("kafkajs");

async function openShop(brokers, { idempotent = false } = {}) {
  const kafka = new Kafka({ clientId: "shop", brokers, logLevel: logLevel.NOTHING });
  const producer = kafka.producer({
    createPartitioner: Partitioners.DefaultPartitioner,
    idempotent,
  });
  // KafkaJS disconnects only once its fetch has returned.
  const consumer = kafka.consumer({ groupId: "billing", maxWaitTimeInMs: 100 });
  const send = (topic, key, value) => producer.send({ topic, messages: [{ key, value }] });
  // KafkaJS does not retry its request for a producer id if the connection closes.
  await producer.connect().catch(() => producer.connect());

  return {
    placeOrder: (customer, item) => send("orders", customer, item),

    async startBilling() {
      await consumer.subscribe({ topics: ["orders"], fromBeginning: true });
      await consumer.run({
        eachMessage: ({ message }) => send("invoices", message.key, `1 x ${message.value}`),
      });
    },

    async close() {
      await consumer.disconnect();
      await producer.disconnect();
    },
  };
}

module.exports = { openShop };
