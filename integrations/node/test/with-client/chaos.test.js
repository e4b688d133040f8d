// It borrows KafkaJS from the examples: run `npm ci` there first.
"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { useCluster } = require("../..");
const { Kafka, Partitioners, logLevel } = require("../../examples/node_modules/kafkajs");
const hooks = require("../hooks");

const ORDER = { topic: "orders", messages: [{ value: "tea" }] };

describe("with KafkaJS", { timeout: 120_000 }, () => {
  const settings = { "group.initial.rebalance.delay.ms": 0 };
  const kafka = useCluster({ topics: { orders: 1 }, settings }, hooks);
  const retry = { initialRetryTime: 10, retries: 20 };
  const client = (clientId = "shop") =>
    new Kafka({ clientId, brokers: kafka.bootstrapAddresses, logLevel: logLevel.NOTHING, retry });

  async function withProducer({ clientId, ...options }, use) {
    const createPartitioner = Partitioners.DefaultPartitioner;
    const producer = client(clientId).producer({ createPartitioner, retry, ...options });
    // KafkaJS does not retry InitProducerId if the connection closes.
    await producer.connect().catch(() => producer.connect());
    await use(producer).finally(() => producer.disconnect());
  }

  async function placeAnOrder(idempotent) {
    await withProducer({ idempotent }, (producer) => producer.send(ORDER));
    assert.equal((await kafka.read("orders")).length, 1);
  }

  test("an idempotent producer passes every schedule", async (t) => {
    const body = t.mock.fn(placeAnOrder);
    await kafka.underChaos(body, { schedules: 3 })(true);

    assert.equal(body.mock.callCount(), 4);
    const { isOn, events } = await kafka.chaosStatus();
    assert.equal(isOn, false);
    assert.match(events[0].description, /was applied, and then got REQUEST_TIMED_OUT/);
  });

  test("a producer without idempotence is caught, and no run follows", async (t) => {
    const body = t.mock.fn(placeAnOrder);
    await assert.rejects(kafka.underChaos(body)(false), ({ message, cause }) => {
      assert.match(message, /^It passed calmly, and failed under chaos seed 1 \(lost reply\)/);
      assert.match(message, /request 1 was applied, and its reply was lost \(client 'shop'\)/);
      assert.match(message, /\nFinding stored-twice: .*\nReplay it with WIREBROKER_CHAOS_SEED=1$/);
      return cause.actual === 2;
    });
    assert.equal(body.mock.callCount(), 2);
  });

  test("a seed is replayed alone", async (t) => {
    t.after(() => delete process.env.WIREBROKER_CHAOS_SEED);
    process.env.WIREBROKER_CHAOS_SEED = "3 ";
    await assert.rejects(kafka.underChaos(placeAnOrder)(false), /seed 3 \(error after the append/);
    process.env.WIREBROKER_CHAOS_SEED = "x";
    await assert.rejects(kafka.underChaos(placeAnOrder)(false), /SEED is a whole number .* not x/);
  });

  test("a calm failure is left as it is, and a run that hangs times out", async () => {
    const failure = new Error("Broken");
    await assert.rejects(
      kafka.underChaos(() => Promise.reject(failure)),
      (e) => e === failure,
    );
    const hang = kafka.underChaos(() => new Promise(() => {}), { runTimeoutMs: 1 });
    await assert.rejects(hang, /A run took over 1 ms/);
  });

  test("a test that its runner has given up on leaves the next one alone", async () => {
    const abandoned = kafka.underChaos(async () => {
      await placeAnOrder(true);
      await kafka.reset(); // As the next test's hook would.
      await kafka.produce("orders", { value: "of the next test" });
    });

    await assert.rejects(abandoned, /was reset during a chaos test/);
    assert.equal((await kafka.read("orders")).length, 1);
  });

  test("a test that chaos cannot reach is refused", async () => {
    await assert.rejects(
      kafka.underChaos(() => {}),
      /client produced, fetched or committed/,
    );
    assert.throws(() => kafka.underChaos(20, () => {}), /takes a function and options/);
    assert.throws(() => kafka.underChaos(() => {}, { schedules: 0 }), /from 1 to 1000, not 0/);
    assert.throws(() => kafka.underChaos(() => {}, { runs: 2 }), /no option "runs"/);
  });

  test("a finding names its client", async () => {
    assert.deepEqual(await kafka.findings(), []);
    await withProducer({}, (producer) => producer.send({ ...ORDER, acks: 1 }));

    const [{ code, clientId }] = await kafka.findings();
    assert.deepEqual([code, clientId], ["acks-below-all", "shop"]);
  });

  test("a group's history says who, and what moved", async () => {
    const consumer = client().consumer({ groupId: "billing", maxWaitTimeInMs: 20 });
    await consumer.subscribe({ topics: ["orders"] });
    await consumer.run({ eachMessage: async () => {} });
    await consumer.disconnect();

    const events = await kafka.groupHistory("billing");
    assert.deepEqual(
      events.map((each) => `${each.clientId} ${each.reason}`),
      ["shop joined", "shop left"],
    );
    const move = { topic: "orders", partition: 0, fromClientId: null, toClientId: "shop" };
    assert.deepEqual(events[0].moved, [move]);
    assert.deepEqual(await kafka.groupHistory("other"), []);
  });

  test("a transaction's history says who fenced it", async () => {
    const options = { transactionalId: "t", idempotent: true };
    await withProducer(options, async (first) => {
      await (await first.transaction()).send(ORDER);
      await withProducer({ ...options, clientId: "new" }, (second) => second.transaction());
    });

    const [{ outcome, clientId, fencedBy }] = await kafka.transactionHistory("t");
    assert.deepEqual([outcome, clientId, fencedBy], ["fenced", "shop", "new"]);
    assert.deepEqual(await kafka.transactionHistory("other"), []);
  });

  test("chaos runs until it is stopped", async () => {
    const options = { seed: 7, intervalMs: 50 };
    await kafka.startChaos(options);
    assert.deepEqual(await kafka.chaosStatus(), { isOn: true, ...options, events: [] });
    await withProducer({}, async (producer) => {
      while (!(await kafka.chaosStatus()).events.length) await producer.send(ORDER);
    });

    const { isOn, events } = await kafka.stopChaos();
    assert.deepEqual([isOn, events[0].clientId], [false, "shop"]);
  });
});
