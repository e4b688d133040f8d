// From a cluster's options to the command line and environment of `wirebroker serve`.
"use strict";

const { randomUUID } = require("node:crypto");
const { fileURLToPath } = require("node:url");

const REPLICAS_SETTING = "default.replication.factor";
const USUAL_REPLICAS = 3;

function parseOptions({
  command = process.env.WIREBROKER_COMMAND || "wirebroker",
  brokers = 1,
  topics = {},
  settings = {},
  seed,
  snapshot,
  schemaRegistry = false,
  ...unknown
} = {}) {
  const [misspelt] = Object.keys(unknown);
  if (misspelt !== undefined) throw new TypeError(`There is no option "${misspelt}".`);
  if (typeof schemaRegistry !== "boolean") {
    throw new TypeError('"schemaRegistry" must be true or false.');
  }

  const args = ["serve", "--ephemeral", "--port=0", "--http-port=0", `--brokers=${brokers}`];
  if (process.platform !== "win32") args.push(`--exit-with-pid=${process.pid}`);
  args.push("--strict-settings"); // Nobody reads the warnings of a test that passes.
  const overrides = new Map([
    [REPLICAS_SETTING, Math.min(brokers, USUAL_REPLICAS)],
    ...entriesOf("settings", settings).map(checkSetting),
  ]);
  for (const [name, value] of overrides) args.push(`--override=${name}=${value}`);
  if (seed !== undefined) args.push(`--seed=${asPath(seed)}`);
  if (snapshot !== undefined) args.push(`--snapshot=${asPath(snapshot)}`);
  if (schemaRegistry) args.push("--registry-port=0");

  const token = process.env.WIREBROKER_HTTP_TOKEN?.trim() || randomUUID();
  const env = {
    // The broker would take the application's KAFKA_* variables for its own settings.
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^KAFKA_/.test(name))),
    // It creates these during a reset, before any client can auto-create them.
    KAFKA_CREATE_TOPICS: entriesOf("topics", topics)
      .map(([name, partitions]) => topicEntry(name, partitions, overrides.get(REPLICAS_SETTING)))
      .join(","),
  };
  // A token would apply to the registry too, and the application may have only its URL.
  if (!schemaRegistry) env.WIREBROKER_HTTP_TOKEN = token;
  return { command: asPath(command), args, env, token };
}

function entriesOf(option, value) {
  if (typeof value !== "object" || value === null || Symbol.iterator in value) {
    throw new TypeError(`"${option}" must be a plain object, as in { name: 3 }.`);
  }
  return Object.entries(value);
}

function checkSetting([name, value]) {
  const isExact = typeof value === "number" && Math.abs(value) <= Number.MAX_SAFE_INTEGER;
  if (!isExact && !["string", "bigint", "boolean"].includes(typeof value)) {
    throw new TypeError(`"${name}" must be text, a boolean, a bigint or a number within 2^53.`);
  }
  return [name, value];
}

function topicEntry(name, partitions, replicas) {
  if (!/^[\w.-]+$/.test(name)) {
    throw new TypeError(`Topic "${name}" may have only ASCII letters, digits, ".", "_" and "-".`);
  }
  if (!Number.isInteger(partitions) || partitions < 1) {
    throw new TypeError(
      `Topic "${name}" takes a partition count from 1. Its configs go in a seed.`,
    );
  }
  return `${name}:${partitions}:${replicas}`;
}

function asPath(path) {
  return typeof path === "string" ? path : fileURLToPath(path);
}

module.exports = { parseOptions };
