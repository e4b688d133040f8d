"use strict";

const assert = require("node:assert/strict");
const { spawn } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const { tmpdir } = require("node:os");
const { join } = require("node:path");
const { after, afterEach, test } = require("node:test");
const { setTimeout } = require("node:timers/promises");
const { pathToFileURL } = require("node:url");
const { Cluster, useCluster } = require("..");

const files = fs.mkdtempSync(join(tmpdir(), "lifecycle "));
const temporary = (process.env.TMPDIR = fs.mkdtempSync(join(files, "tmp")));

afterEach(() => assert.deepEqual(fs.readdirSync(temporary), []));
after(() => fs.rmSync(files, { recursive: true }));

async function withCluster(options, action) {
  const kafka = new Cluster(options);
  await kafka.start();
  try {
    await action(kafka);
  } finally {
    await kafka.stop();
  }
  return kafka;
}

test("a snapshot and a seed are there again after a reset", async () => {
  const [seed, snapshot] = [join(files, "seed.yaml"), join(files, "snapshot")];
  fs.writeFileSync(seed, "topics: {seeded: {records: [b]}}");
  await withCluster({ topics: { saved: 1 } }, async (kafka) => {
    await kafka.produce("saved", { value: "a" });
    fs.writeFileSync(snapshot, await kafka.call("GET", "/snapshot"));
  });

  await withCluster({ seed: pathToFileURL(seed), snapshot }, async (kafka) => {
    await kafka.produce("saved", { value: "dropped" });
    await kafka.reset();
    const records = [...(await kafka.read("saved")), ...(await kafka.read("seeded"))];
    assert.deepEqual(
      records.map((each) => each.value.toString()),
      ["a", "b"],
    );
  });
});

test("settings apply, KAFKA_* variables do not, and a token is used", async (t) => {
  const variables = { KAFKA_LOG_RETENTION_MS: "7", WIREBROKER_HTTP_TOKEN: "chosen" };
  Object.assign(process.env, variables);
  t.after(() => Object.keys(variables).forEach((name) => delete process.env[name]));

  const stopped = await withCluster({ settings: { "num.partitions": 5 } }, async (kafka) => {
    await kafka.createTopic("t");
    assert.equal((await kafka.call("GET", "/topics/t")).partitions.length, 5);
    assert.equal((await kafka.call("GET", "/topics/t/config"))["retention.ms"].value, "604800000");
    assert.equal(kafka.httpToken, "chosen");
    await assert.rejects(kafka.start(), /only once/);
  });

  assert.throws(() => stopped.bootstrapServers, /not running/);
  assert.match(stopped.log, /The console is at/);
});

test("a failed start gives the cause", async () => {
  const start = (options) => new Cluster(options).start();
  await assert.rejects(start({ command: join(files, "absent") }), /ENOENT.*WIREBROKER_COMMAND/);
  await assert.rejects(start({ settings: { "num.partitions": "x" } }), /status 1[^]*num.partit/);
  await assert.rejects(start({ settings: { "num.partition": 1 } }), /no setting.*num.partitions/);
});

test("a stop during the start ends it", async () => {
  const kafka = new Cluster();
  await Promise.all([assert.rejects(kafka.start(), /before it was ready/), kafka.stop()]);
});

test("wrong options are refused", () => {
  assert.throws(() => new Cluster({ broker: 3 }), /no option "broker"/);
  assert.throws(() => new Cluster({ schemaRegistry: "false" }), /true or false/);
  assert.throws(() => new Cluster({ topics: ["a"] }), /"topics" must be a plain object/);
  assert.throws(() => new Cluster({ topics: { "a:1:1,b": 1 } }), /only ASCII letters/);
  assert.throws(() => new Cluster({ topics: { a: { partitions: 1 } } }), /partition count/);
  for (const value of [undefined, null, {}, 2 ** 60]) {
    assert.throws(() => new Cluster({ settings: { "broker.rack": value } }), /must be text/);
  }
  assert.throws(() => useCluster(), /Without global hooks/);
});

test("the broker ends when its parent is killed", { timeout: 60_000 }, async (t) => {
  const program = `
    import { Cluster } from "wirebroker-testing";
    await new Cluster().start();
    console.log("started");
    process.stdin.resume();`;
  const parent = spawn(process.execPath, ["--input-type=module", "--eval", program], {
    cwd: __dirname,
    stdio: ["pipe", "pipe", "inherit"],
  });
  await once(parent.stdout, "data");
  const whileRunning = fs.readdirSync(temporary);

  parent.kill("SIGKILL");

  assert.equal(whileRunning.length, 1); // Its data, which it removes last of all.
  while (fs.readdirSync(temporary).length > 0) await setTimeout(20, null, { signal: t.signal });
});
