"use strict";

const { toFields } = require("./http-api");

class Faults {
  #cluster;
  // By id. The broker forgets a fault once it is removed.
  #finalHits = new Map();

  constructor(cluster) {
    this.#cluster = cluster;
  }

  async add(spec) {
    const { id, warnings } = await this.#cluster.call("POST", "/faults", toFields(spec));
    const call = (method) => this.#cluster.call(method, `/faults/${id}`);
    return {
      id,
      warnings,
      hits: async () => this.#finalHits.get(id) ?? (await call("GET")).hits,
      remove: async () => {
        if (!this.#finalHits.has(id)) this.#finalHits.set(id, (await call("DELETE")).hits);
      },
    };
  }

  async clear() {
    for (const { id, hits } of await this.#cluster.call("DELETE", "/faults")) {
      this.#finalHits.set(id, hits);
    }
  }
}

module.exports = { Faults };
