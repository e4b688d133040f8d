"use strict";

const assert = require("node:assert/strict");
const http = require("node:http");
const { describe, test } = require("node:test");
const { ClusterError, useCluster } = require("..");
const hooks = require("./hooks");

describe("a cluster of two", () => {
  const kafka = useCluster({ brokers: 2, topics: { orders: 2 } }, hooks);
  const states = async () => (await kafka.call("GET", "/cluster")).brokers.map((b) => b.state);

  test("a reset leaves the first topics, empty, and every broker up", async () => {
    await kafka.produce("orders", { value: "a" });
    await kafka.createTopic("other");
    const fault = await kafka.faults.add({ api: "Fetch", delayMs: 1 });
    await kafka.stopBroker(2);
    assert.deepEqual(await states(), ["running", "stopped"]);

    await kafka.reset();

    const topics = (await kafka.call("GET", "/topics")).filter((each) => !each.is_internal);
    const replicas = topics.map((t) => [t.name, t.partitions.map((p) => p.replicas.length)]);
    assert.deepEqual(replicas, [["orders", [2, 2]]]);
    assert.deepEqual(await kafka.read("orders"), []);
    assert.deepEqual(await kafka.call("GET", "/faults"), []);
    assert.deepEqual(await states(), ["running", "running"]);
    assert.equal(await fault.hits(), 0);
  });

  test("a stopped broker starts again", async () => {
    await kafka.stopBroker(2, { handOver: false });
    await kafka.startBroker(2);
    assert.deepEqual(await states(), ["running", "running"]);
    assert.equal(kafka.bootstrapAddresses.length, 2);
  });

  test("a topic gets its options", async () => {
    const config = { "retention.ms": 2n ** 63n - 1n };
    await kafka.createTopic("t", { partitions: 3, replicationFactor: 1, config });
    const { partitions } = await kafka.call("GET", "/topics/t");
    const retention = (await kafka.call("GET", "/topics/t/config"))["retention.ms"].value;
    assert.deepEqual([partitions.length, partitions[0].replicas.length], [3, 1]);
    assert.equal(retention, "9223372036854775807");
  });

  test("bytes, text, null and JSON come back as they were given", async () => {
    const bytes = Uint8Array.from({ length: 256 }, (_, n) => n);
    const text = '\uFEFFé😀\0 \\" 9223372036854775807 \\';
    const cases = [
      [bytes, Buffer.from(bytes)],
      [bytes.subarray(250), Buffer.from([250, 251, 252, 253, 254, 255])],
      [bytes.buffer, Buffer.from(bytes)],
      [text, Buffer.from(text)],
      ["", Buffer.alloc(0)],
      [null, null],
      [{ base64: "AA==", id: 2n ** 60n }, Buffer.from(`{"base64":"AA==","id":${2n ** 60n}}`)],
    ];
    const records = cases.map(([data]) => ({ key: data, value: data, headers: { h: data } }));
    await kafka.produce(
      "orders",
      records.map((each) => ({ ...each, partition: 1 })),
    );

    const found = await kafka.read("orders", { partition: 1, count: cases.length });
    assert.deepEqual(
      found.map(({ key, value, headers }) => [key, value, headers]),
      cases.map(([, data]) => [data, data, [["h", data]]]),
    );
  });

  test("an integer beyond 2^53 is a bigint, and a rounded one is refused", async () => {
    const timestamp = 2n ** 62n + 1n;
    await kafka.createTopic("t", { config: { "message.timestamp.after.max.ms": 2n ** 63n - 1n } });
    const positions = await kafka.produce("t", { value: '"\\', timestamp });
    assert.deepEqual(positions, [{ topic: "t", partition: 0, offset: 0 }]);
    assert.equal((await kafka.read("t"))[0].timestamp, timestamp);
    await assert.rejects(kafka.produce("t", { value: "a", timestamp: 2 ** 62 }), /"timestamp" is/);
    await assert.rejects(kafka.faults.add({ api: "*", delayMs: 1, times: NaN }), /"times" is NaN/);
  });

  test("a group's name stays text, and its lag is waited for", async () => {
    const group = "a/b &c=d+%é#";
    const moveTo = (to) =>
      kafka.call("POST", "/groups/reset-offsets", { group, topic: "orders", to });
    await kafka.produce("orders", [{ value: "a" }, { value: "b" }]);
    await moveTo("earliest");

    assert.equal(await kafka.lag(group), 2);
    await assert.rejects(kafka.waitForGroup(group, { timeoutMs: 1 }), /After 0.001 s.*caught up/);
    await assert.rejects(kafka.waitForAssignment(group, { timeoutMs: 0 }), /has no members/);
    await moveTo("latest");
    await kafka.waitForGroup(group, { topics: ["orders"] });
    assert.equal(await kafka.lag(group), 0);
  });

  test("a read waits for its count", async () => {
    await assert.rejects(kafka.read("orders", { count: 1, timeoutMs: 0 }), /0 of 1 records/);
    const reading = kafka.read("orders", { count: 1 });
    await kafka.produce("orders", { value: "a" });
    assert.equal((await reading).length, 1);
  });

  test("faults are removed one by one, or all at once", async () => {
    const listed = async () => (await kafka.call("GET", "/faults")).map((each) => each.client_id);
    const first = await kafka.faults.add({ api: "*", drop: "request", clientId: "first" });
    const second = await kafka.faults.add({ api: "*", drop: "request", clientId: "second" });
    await first.remove();
    assert.deepEqual(await listed(), ["second"]);
    await kafka.faults.clear();
    await second.remove();
    assert.deepEqual(await listed(), []);
  });

  test("a fault takes a trigger and an action", async () => {
    const fields = {
      action: "rebalance",
      applied: true,
      after: 2,
      rate: 0.25,
      seed: 2n ** 62n + 1n,
    };
    await kafka.faults.add({ api: "Fetch", maxBytes: 9, ...fields });
    const [listed] = await kafka.call("GET", "/faults");
    assert.deepEqual(listed, { ...listed, ...fields, max_bytes: 9 });
  });

  test("a fault warns of a topic that does not exist", async () => {
    const add = (topic) => kafka.faults.add({ api: "Produce", drop: "request", topic });
    assert.deepEqual((await add("orders")).warnings, []);
    assert.deepEqual((await add("Orders")).warnings, [
      "There is no topic 'Orders' yet. Did you mean 'orders'?",
    ]);
  });

  test("without a schema registry, its calls name the option", async () => {
    const remedy = /give it \{ schemaRegistry: true \}/;
    assert.throws(() => kafka.schemaRegistryUrl, remedy);
    await assert.rejects(kafka.registerSchema("v", '"int"'), remedy);
    await assert.rejects(kafka.produce("orders", { value: 1 }, { subject: "v" }), remedy);
  });

  test("a refusal has the error's name and message", async () => {
    await assert.rejects(kafka.createTopic("orders"), ClusterError);
    await assert.rejects(kafka.createTopic("orders"), {
      code: "TOPIC_ALREADY_EXISTS",
      status: 409,
      message: /^TOPIC_ALREADY_EXISTS: .*orders/,
    });
    await assert.rejects(kafka.read("a?b#c"), /name .a\?b#c. is invalid/);
    await assert.rejects(kafka.produce("orders", { value: "a".repeat(5e6) }), { status: 413 });
  });

  test("a wrong argument is refused", async () => {
    await assert.rejects(kafka.read("orders", { cont: 1 }), /Did you mean "count"/);
    await assert.rejects(kafka.read("orders", 1), /must be an object/);
    await assert.rejects(kafka.produce("orders", "a"), /needs a value/);
    await assert.rejects(kafka.produce("orders", { value: "a", kye: "k" }), /records\[0\].kye/);
  });

  test("calls bypass the global agent, which may lead to a proxy", async (t) => {
    t.mock.method(http.globalAgent, "addRequest", () => assert.fail("It was used."));
    assert.deepEqual(await kafka.read("orders"), []);
  });
});
