"use strict";

const { Cluster } = require("./cluster");

const HOOK_TIMEOUT_MS = 60_000;

function useCluster(options, { beforeAll, beforeEach, afterAll } = globalThis) {
  if (!beforeAll || !beforeEach || !afterAll) {
    throw new TypeError(
      "Without global hooks, pass them: useCluster(options, { beforeAll, beforeEach, afterAll }).",
    );
  }
  const cluster = new Cluster(options);
  beforeAll(() => cluster.start(), HOOK_TIMEOUT_MS);
  beforeEach(() => cluster.reset(), HOOK_TIMEOUT_MS);
  afterAll(() => cluster.stop(), HOOK_TIMEOUT_MS);
  return cluster;
}

module.exports = { useCluster };
