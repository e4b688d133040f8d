"use strict";

const assert = require("node:assert/strict");
const { describe, test } = require("node:test");
const { Cluster, useCluster } = require("..");
const hooks = require("./hooks");

const ORDER = { type: "record", name: "Order", fields: [{ name: "order_id", type: "long" }] };

describe("a cluster with a schema registry", () => {
  const kafka = useCluster({ schemaRegistry: true, topics: { orders: 1 } }, hooks);
  const get = (path) => fetch(kafka.schemaRegistryUrl + path);
  const getJson = async (path) => (await get(path)).json();

  test("its URL is all that a client needs, and a reset empties it", async () => {
    await kafka.registerSchema("a/b é", ORDER);
    assert.deepEqual(await getJson("/subjects"), ["a/b é"]);
    await kafka.reset();
    assert.deepEqual(await getJson("/subjects"), []);
  });

  test("JSON is encoded under a subject, and decoded again", async () => {
    const keyId = await kafka.registerSchema("k", '"string"');
    const id = await kafka.registerSchema("v", ORDER);
    const added = { name: "n", type: "int", default: 0 };
    await kafka.registerSchema("v", { ...ORDER, fields: [...ORDER.fields, added] });
    const value = { order_id: 2n ** 62n + 1n };

    const encoding = { subject: "v", version: 1, keySubject: "k" };
    await kafka.produce("orders", { key: "a", value }, encoding);
    await kafka.produce("orders", [{ value: "plain" }, { value: Buffer.of(0, 0, 0, 0, 99, 1) }]);

    const [order, plain, unknown] = await kafka.read("orders");
    const shared = { version: 1, schemaType: "AVRO", error: null };
    assert.deepEqual(order.key, Buffer.of(0, 0, 0, 0, keyId, 2, 97));
    assert.deepEqual(order.decoded, { ...shared, value, subject: "v", schemaId: id });
    assert.deepEqual(order.decodedKey, { ...shared, value: "a", subject: "k", schemaId: keyId });
    assert.deepEqual([plain.decoded, plain.decodedKey], [undefined, undefined]);
    assert.equal(unknown.decoded.error, "The registry has no schema 99.");
    await assert.rejects(kafka.produce("orders", { value: 1 }, { subject: "v" }), /does not fit/);
  });

  test("a schema has its type and references, and may be a file's content", async () => {
    const saved = Buffer.from(`\uFEFF${JSON.stringify(ORDER)}\r\n`);
    const id = await kafka.registerSchema("order", saved);
    assert.equal(await kafka.registerSchema("same", ORDER), id);

    const references = { Order: "order:1" };
    const listId = await kafka.registerSchema("orders", ["null", "Order"], { references });
    const textId = await kafka.registerSchema("text", { type: "string" }, { schemaType: "JSON" });

    assert.deepEqual(await getJson("/subjects/order/versions/1/referencedby"), [listId]);
    assert.equal((await getJson(`/schemas/ids/${textId}`)).schemaType, "JSON");
    for (const wrong of [undefined, Promise.resolve(ORDER), new URL("file:///order.avsc")]) {
      await assert.rejects(kafka.registerSchema("v", wrong), /A schema is text/);
    }
  });

  test("a fault fails the requests that it matches", async () => {
    const api = "SchemaRegistry";
    const other = await kafka.faults.add({ api, status: 500, method: "POST" });
    const fault = await kafka.faults.add({ api, status: 503, path: "/subj*", times: 1 });

    assert.equal((await get("/config")).status, 200);
    assert.equal((await get("/subjects")).status, 503);
    assert.equal((await get("/subjects")).status, 200);
    assert.deepEqual([await other.hits(), await fault.hits()], [0, 1]);
  });
});

test("with ACLs, the registry needs the token", async (t) => {
  const authorizer = "org.apache.kafka.metadata.authorizer.StandardAuthorizer";
  const kafka = new Cluster({
    schemaRegistry: true,
    settings: { "authorizer.class.name": authorizer },
  });
  t.after(() => kafka.stop());
  await kafka.start();
  const url = `${kafka.schemaRegistryUrl}/subjects`;

  await kafka.registerSchema("v", ORDER);

  assert.equal((await fetch(url)).status, 401);
  const headers = { authorization: `Basic ${btoa(`any:${kafka.httpToken}`)}` };
  assert.deepEqual(await (await fetch(url, { headers })).json(), ["v"]);
});
