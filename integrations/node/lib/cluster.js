// index.d.ts documents these methods.
"use strict";

const { BrokerProcess } = require("./broker-process");
const { underChaos } = require("./chaos-runs");
const { Faults } = require("./faults");
const { callApi, fromFields, toFields } = require("./http-api");
const { parseOptions } = require("./options");
const { decodeRecord, encodeRecord } = require("./records");
const { schemaText } = require("./schemas");

class Cluster {
  faults = new Faults(this);
  #launch;
  #process;
  #ready;
  #resetCount = 0;

  constructor(options) {
    this.#launch = parseOptions(options);
  }

  async start() {
    if (this.#process) throw new Error("A cluster starts only once: make another.");
    this.#process = new BrokerProcess();
    this.#ready = await this.#process.start(this.#launch);
  }

  async stop() {
    await this.#process?.stop();
    this.#ready = undefined;
  }

  get bootstrapServers() {
    return this.#running().bootstrap_servers;
  }

  get bootstrapAddresses() {
    return this.bootstrapServers.split(",");
  }

  get schemaRegistryUrl() {
    this.#requireSchemaRegistry();
    return this.#running().schema_registry_url;
  }

  get httpUrl() {
    return this.#running().http_url;
  }

  get httpToken() {
    return this.#ready?.madeToken ?? this.#launch.token;
  }

  get log() {
    return this.#process?.log ?? "";
  }

  async reset() {
    this.#resetCount++;
    await this.faults.clear(); // So that each keeps its count of hits.
    await this.call("POST", "/cluster/reset");
  }

  async createTopic(name, options) {
    await this.call("POST", "/topics", fieldsOf({ name }, options));
  }

  async produce(topic, records, options) {
    if (options?.subject || options?.keySubject) this.#requireSchemaRegistry();
    const encoded = [records].flat().map(encodeRecord);
    return this.call("POST", recordsPath(topic), fieldsOf({ records: encoded }, options));
  }

  async registerSchema(subject, schema, options) {
    this.#requireSchemaRegistry();
    const fields = fieldsOf({ subject, schema: schemaText(schema) }, options);
    return (await this.call("POST", "/schemas", fields)).id;
  }

  async read(topic, options) {
    return (await this.call("GET", recordsPath(topic), fieldsOf({}, options))).map(decodeRecord);
  }

  async waitForGroup(group, options) {
    await this.call("POST", "/groups/wait", fieldsOf({ group }, options));
  }

  async waitForAssignment(group, options) {
    const fields = fieldsOf({ group }, options);
    return fromFields(await this.call("POST", "/groups/wait-for-assignment", fields));
  }

  async lag(group) {
    return (await this.call("GET", "/groups/lag", { group })).lag;
  }

  async stopBroker(id, options) {
    await this.call("POST", `/brokers/${encodeURIComponent(id)}/stop`, fieldsOf({}, options));
  }

  async startBroker(id) {
    await this.call("POST", `/brokers/${encodeURIComponent(id)}/start`);
  }

  async findings() {
    return fromFields(await this.call("GET", "/findings"));
  }

  async groupHistory(group) {
    return fromFields(await this.call("GET", "/groups/history", { group }));
  }

  async transactionHistory(transactionalId) {
    const fields = toFields({ transactionalId });
    return fromFields(await this.call("GET", "/transactions/history", fields));
  }

  async startChaos(options) {
    await this.call("POST", "/chaos", fieldsOf({}, options));
  }

  async stopChaos() {
    return fromFields(await this.call("DELETE", "/chaos"));
  }

  async chaosStatus() {
    return fromFields(await this.call("GET", "/chaos"));
  }

  underChaos(body, options) {
    return underChaos(this, () => this.#resetCount, body, options);
  }

  async call(method, path, fields = {}) {
    return callApi({ url: this.httpUrl, token: this.httpToken }, method, path, fields);
  }

  #requireSchemaRegistry() {
    if (this.#running().schema_registry_url) return;
    throw new Error("This cluster has no schema registry: give it { schemaRegistry: true }.");
  }

  #running() {
    if (this.#ready) return this.#ready;
    throw new Error("The cluster is not running: use it in a test or a hook, or after start().");
  }
}

function fieldsOf(required, options = {}) {
  // Destructuring would take read("orders", 3) for no options at all.
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`Options must be an object, not ${options}.`);
  }
  return { ...toFields(options), ...required };
}

function recordsPath(topic) {
  return `/topics/${encodeURIComponent(topic)}/records`;
}

module.exports = { Cluster };
