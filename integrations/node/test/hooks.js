// node:test's hooks, as useCluster takes them.
"use strict";

const { after, before, beforeEach } = require("node:test");

module.exports = {
  beforeAll: (action) => before(action),
  beforeEach: (action) => beforeEach(action),
  afterAll: (action) => after(action),
};
